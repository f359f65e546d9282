#pragma once

#include <boost/intrusive/list.hpp>

namespace rdmarpc {

/// Lets an object be on one List with this tag, without allocating. Destroying the object unlinks
/// it.
template <class Tag = void>
using ListHook =
    boost::intrusive::list_base_hook<boost::intrusive::tag<Tag>,
                                     boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

template <class T, class Tag = void>
using List = boost::intrusive::list<T, boost::intrusive::base_hook<ListHook<Tag>>,
                                    boost::intrusive::constant_time_size<false>>;

template <class L>
auto& take_front(L& list) {
  auto& front = list.front();
  list.pop_front();
  return front;
}

}  // namespace rdmarpc
