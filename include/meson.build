# These headers are the stable public API, except for their names in the namespaces detail, svc and
# mgmt. librdmarpc.map exports what they declare.
install_headers(
  'rdmarpc/address.h',
  'rdmarpc/auth.h',
  'rdmarpc/buffer.h',
  'rdmarpc/call.h',
  'rdmarpc/callback.h',
  'rdmarpc/caller.h',
  'rdmarpc/client.h',
  'rdmarpc/error.h',
  'rdmarpc/executor.h',
  'rdmarpc/log.h',
  'rdmarpc/options.h',
  'rdmarpc/program.h',
  'rdmarpc/rpc.h',
  'rdmarpc/rpcgen.h',
  'rdmarpc/server.h',
  'rdmarpc/session.h',
  'rdmarpc/task.h',
  'rdmarpc/tirpc.h',
  'rdmarpc/transport.h',
  'rdmarpc/transport_traits.h',
  'rdmarpc/xdr.h',
  subdir: 'rdmarpc',
)
install_headers(
  'rdmarpc/detail/fingerprint.h',
  'rdmarpc/detail/numbers.h',
  'rdmarpc/detail/reflect.h',
  'rdmarpc/detail/result_type.h',
  subdir: 'rdmarpc/detail',
)
install_headers(
  'rdmarpc/xdr/decoder.h',
  'rdmarpc/xdr/encoder.h',
  'rdmarpc/xdr/extent.h',
  'rdmarpc/xdr/list.h',
  'rdmarpc/xdr/types.h',
  subdir: 'rdmarpc/xdr',
)
