// Linked lists of any length. Programs include <rdmarpc/xdr.h>.
#pragma once

#include <vector>

#include "rdmarpc/xdr/decoder.h"
#include "rdmarpc/xdr/encoder.h"

namespace rdmarpc::xdr {

/// A pointer to a node that holds a T and then a pointer to the next node. A chain of
/// std::unique_ptr has the same XDR, but is refused beyond Decoder::max_depth nodes.
template <class T>
struct List {
  std::vector<T> items;

  static void transcode(Encoder& stream, const List& self) {
    for (const T& item : self.items) {
      stream(true, item);
    }
    stream(false);
  }

  static void transcode(Decoder& stream, List& self) {
    self.items.clear();
    for (bool more = false; stream(more) && more && stream.afford(sizeof(T));) {
      // get_nested() makes a list that is nested in its own items count towards max_depth.
      stream.get_nested(self.items.emplace_back());
    }
  }
};

}  // namespace rdmarpc::xdr
