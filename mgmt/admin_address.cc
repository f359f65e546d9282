#include "mgmt/admin_address.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <sys/un.h>

#include <array>
#include <memory>

#include "base/fd.h"
#include "base/log.h"
#include "svc/resolve.h"
#include "xprt/net/socket.h"

namespace rdmarpc::mgmt {
namespace {

std::string read_pem(const std::string& path) {
  constexpr size_t limit = size_t{4} << 20;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block{};
  ssize_t size = -1;
  while (file && text.size() < limit && (size = read(file.get(), block.data(), block.size())) > 0) {
    text.append(block.data(), size);
  }
  if (size < 0) {
    const std::string cause = errno_text(errno);
    throw Error(fmt::format("cannot read {}: {}; name a PEM file that this user can read",
                            escaped(path), cause));
  }
  return text;
}

/// gRPC would say only that it failed, so a bad file is diagnosed here.
template <class T>
auto parse_pem(const std::string& path, const std::string& text, std::string_view what,
               T* (*parse)(BIO*, T**, pem_password_cb*, void*), void (*release)(T*)) {
  const std::unique_ptr<BIO, decltype(&BIO_free)> input(BIO_new_mem_buf(text.c_str(), -1),
                                                        BIO_free);
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  std::unique_ptr<T, void (*)(T*)> object(parse(input.get(), nullptr, no_passphrase, nullptr),
                                          release);
  ERR_clear_error();
  if (!object) {
    throw Error(fmt::format("{} holds no {}; name a PEM file with one", escaped(path), what));
  }
  return object;
}

}  // namespace

std::optional<std::string> unix_path(std::string_view address) {
  if (!address.starts_with("unix:")) {
    return std::nullopt;
  }
  // gRPC's own clients also write unix:///PATH.
  const std::string_view path = address.substr(address.starts_with("unix:///") ? 7 : 5);
  constexpr size_t limit = sizeof(sockaddr_un::sun_path) - 1;
  if (path.empty() || path.size() > limit || path.find('\0') != std::string_view::npos) {
    throw InvalidArgument(fmt::format("bad admin address '{}': give a path of 1 to {} bytes",
                                      escaped(address), limit));
  }
  return std::string(path);
}

void check_host_port(std::string_view text, std::string_view what, std::string_view forms) {
  bool good = false;
  try {
    const Url url = Url::parse(fmt::format("tcp://{}", text));
    good = url.port && url.path.empty();
  } catch (const InvalidArgument&) {
    good = false;  // The error's text would speak of a URL.
  }
  if (!good) {
    throw InvalidArgument(
        fmt::format("bad {} address '{}'; write {}, with an IPv6 host in brackets", what,
                    escaped(text), forms));
  }
}

Address bindable_address(std::string_view host_port, std::string_view what) {
  try {
    const Address address = svc::resolve(fmt::format("tcp://{}", host_port)).addresses.front();
    const Fd probe(socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    if (!probe || setsockopt(probe.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
        bind(probe.get(), address.data(), address.size()) != 0) {
      xprt::throw_bind_error(errno);
    }
    return address;
  } catch (const Error& error) {
    throw Error(fmt::format("cannot serve {} on {}: {}", what, escaped(host_port), error.what()));
  }
}

std::optional<Tls> Tls::read_for(std::string_view address) const {
  if (address.empty() || unix_path(address)) {
    if (!certificate.empty() || !key.empty() || !ca.empty()) {
      throw InvalidArgument(
          "TLS files have no use on a unix socket; give the admin address as HOST:PORT, or leave "
          "them out");
    }
    return std::nullopt;
  }
  check_host_port(address, "admin", "unix:PATH or HOST:PORT");
  if (certificate.empty() || key.empty() || ca.empty()) {
    throw InvalidArgument(fmt::format(
        "the admin address {} needs mutual TLS; give a certificate, its key and the other end's CA "
        "(--admin-cert, --admin-key, --admin-ca), or use unix:PATH",
        escaped(address)));
  }
  Tls contents{read_pem(certificate), read_pem(key), read_pem(ca)};
  parse_pem(ca, contents.ca, "certificate", PEM_read_bio_X509, X509_free);
  const auto own =
      parse_pem(certificate, contents.certificate, "certificate", PEM_read_bio_X509, X509_free);
  const auto secret = parse_pem(key, contents.key, "key without a passphrase",
                                PEM_read_bio_PrivateKey, EVP_PKEY_free);
  if (X509_check_private_key(own.get(), secret.get()) != 1) {
    ERR_clear_error();
    throw Error(fmt::format("{} is not the key of {}; name the two files of one pair", escaped(key),
                            escaped(certificate)));
  }
  return contents;
}

}  // namespace rdmarpc::mgmt
