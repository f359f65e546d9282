# `make` builds the RDMA version, and `make CPPFLAGS=-DKV_TCP` the one on libtirpc's TCP.
CFLAGS ?= -O2
override CFLAGS += $(shell pkg-config --cflags rdmarpc)
LDLIBS += $(shell pkg-config --libs rdmarpc)

all: kv-server kv-client

kv-server: server.c kv_svc.c kv_xdr.c kv.h
kv-client: client.c kv_clnt.c kv_xdr.c kv.h
kv-server kv-client:
	$(LINK.c) -o $@ $(filter %.c,$^) $(LDLIBS)

kv.h: kv.x
	rpcgen -h $< >$@
kv_xdr.c: kv.x
	rpcgen -c $< >$@
kv_clnt.c: kv.x
	rpcgen -l $< >$@
kv_svc.c: kv.x
	rpcgen -m $< >$@

clean:
	$(RM) kv-server kv-client kv.h kv_*.c

.PHONY: all clean
.DELETE_ON_ERROR:
