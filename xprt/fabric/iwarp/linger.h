// A socket must be closed with care, or output is lost. Input that meets a closed socket, or lies
// unread in one, resets the connection, and that drops what is yet to be sent.
#pragma once

namespace rdmarpc::xprt::fabric::iwarp {

/// Returns whether the peer may send more.
bool discard_input(int socket);

/// Discards input until the output has gone, for two seconds at the most.
void linger(int socket, bool loopback);

}  // namespace rdmarpc::xprt::fabric::iwarp
