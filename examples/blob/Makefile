# The server gets rdmarpcctl and metrics if librdmarpc-mgmt is installed.
CXXFLAGS ?= -O2
PACKAGE = rdmarpc

all: blob-server blob-client

ifeq ($(shell pkg-config --exists rdmarpc-mgmt && echo yes),yes)
blob-server: PACKAGE = rdmarpc-mgmt
blob-server: override CPPFLAGS += -DBLOB_ADMIN
endif

blob-%: %.cc blob.h
	$(LINK.cc) -std=c++20 -o $@ $< $(shell pkg-config --cflags --libs $(PACKAGE))

clean:
	$(RM) blob-server blob-client

.PHONY: all clean
