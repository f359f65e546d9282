#pragma once

#include <boost/endian/conversion.hpp>
#include <cstddef>

namespace rdmarpc::xprt::fabric::iwarp {

template <class T>
T load(const std::byte* at) {
  return boost::endian::endian_load<T, sizeof(T), boost::endian::order::big>(
      reinterpret_cast<const unsigned char*>(at));
}

template <class T>
void store(std::byte* at, T value) {
  boost::endian::endian_store<T, sizeof(T), boost::endian::order::big>(
      reinterpret_cast<unsigned char*>(at), value);
}

}  // namespace rdmarpc::xprt::fabric::iwarp
