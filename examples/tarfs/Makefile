CXXFLAGS ?= -O2

tarfs: tarfs.cc archive.h
	$(LINK.cc) -std=c++20 -o $@ $< $(shell pkg-config --cflags --libs rdmarpc-nfs)

clean:
	$(RM) tarfs

.PHONY: clean
