#include "programs/gateway/compound.h"

namespace rdmarpc::gateway {
namespace {

// The operations are those of RFC 7863, and from getxattr on those of RFC 8276.
enum class Op : uint32_t {
  access = 3,
  close,
  commit,
  create,
  delegpurge,
  delegreturn,
  getattr,
  getfh,
  link,
  lock,
  lockt,
  locku,
  lookup,
  lookupp,
  nverify,
  open,
  openattr,
  open_confirm,
  open_downgrade,
  putfh,
  putpubfh,
  putrootfh,
  read,
  readdir,
  readlink,
  remove,
  rename,
  renew,
  restorefh,
  savefh,
  secinfo,
  setattr,
  setclientid,
  setclientid_confirm,
  verify,
  write,
  release_lockowner,
  backchannel_ctl,
  bind_conn_to_session,
  exchange_id,
  create_session,
  destroy_session,
  free_stateid,
  get_dir_delegation,
  getdeviceinfo,
  getdevicelist,
  layoutcommit,
  layoutget,
  layoutreturn,
  secinfo_no_name,
  sequence,
  set_ssv,
  test_stateid,
  want_delegation,
  destroy_clientid,
  reclaim_complete,
  allocate,
  copy,
  copy_notify,
  deallocate,
  io_advise,
  layouterror,
  layoutstats,
  offload_cancel,
  offload_status,
  read_plus,
  seek,
  write_same,
  clone,
  getxattr,
  setxattr,
  listxattrs,
  removexattr,
};
static_assert(Op::sequence == Op{53} && Op::removexattr == Op{75});

// The types below describe the layout of results. They skip over the data and keep none of it.

struct Walker {
  uint32_t word() {
    uint32_t value = 0;
    decoder(value);
    return value;
  }
  /// An unknown operation ends the decoding as any fault does, and the first fault counts.
  void fail_as_unknown() {
    lost |= decoder.ok();
    decoder.fail();
  }
  bool is_going() const { return decoder.ok(); }

  xdr::Decoder decoder;
  bool lost = false;
};

template <size_t Count>
struct Words {
  static void skip(Walker& walker) { walker.decoder(std::array<std::byte, Count * 4>{}); }
};

struct Blob {
  static void skip(Walker& walker) { walker.decoder(xdr::Opaque{}); }
};

template <class... Member>
struct Struct {
  static void skip([[maybe_unused]] Walker& walker) { (Member::skip(walker), ...); }
};

// No element is empty, so the message bounds the loop whatever the count claims.
template <class... Member>
struct Array {
  static void skip(Walker& walker) {
    for (uint32_t left = walker.word(); left != 0 && walker.is_going(); --left) {
      Struct<Member...>::skip(walker);
    }
  }
};

template <class... Member>
struct LinkedList {
  static void skip(Walker& walker) {
    while (walker.word() != 0) {
      Struct<Member...>::skip(walker);
    }
  }
};

template <uint32_t Value, class... Member>
struct Case : Struct<Member...> {
  static bool takes(uint32_t value) { return value == Value; }
};

struct DefaultVoid : Struct<> {
  static bool takes(uint32_t /*value*/) { return true; }
};

template <class... Arm>
struct Union {
  static void skip(Walker& walker) {
    const uint32_t value = walker.word();
    if (!((Arm::takes(value) && (Arm::skip(walker), true)) || ...)) {
      walker.fail_as_unknown();
    }
  }
};

template <class... Member>
using Optional = Union<Case<0>, Case<1, Member...>>;

using Word = Words<1>;
using Hyper = Words<2>;
using Verifier = Words<2>;
using Time = Words<3>;
using Stateid = Words<4>;
using Sessionid = Words<4>;
using Deviceid = Words<4>;
using ChangeInfo = Words<5>;
using Bitmap = Array<Word>;
using Fattr = Struct<Bitmap, Blob>;
using Ace = Struct<Words<3>, Blob>;
using SpaceLimit = Union<Case<1, Hyper>, Case<2, Word, Word>>;
using Delegation =
    Union<Case<0>, Case<1, Stateid, Word, Ace>, Case<2, Stateid, Word, SpaceLimit, Ace>,
          Case<3, Union<Case<1, Word>, Case<2, Word>, DefaultVoid>>>;
using Secinfo = Union<Case<6, Blob, Word, Word>, DefaultVoid>;
using StateProtect =
    Union<Case<0>, Case<1, Bitmap, Bitmap>, Case<2, Bitmap, Bitmap, Words<4>, Array<Blob>>>;
using ChannelAttributes = Struct<Words<6>, Array<Word>>;
using Layout = Struct<Hyper, Hyper, Word, Word, Blob>;
using WriteResponse = Struct<Array<Stateid>, Hyper, Word, Verifier>;
using Netloc = Union<Case<1, Blob>, Case<2, Blob>, Case<3, Blob, Blob>>;
using Content = Union<Case<0, Hyper, Blob>, Case<1, Hyper, Hyper>>;

using Skip = void (*)(Walker&);

template <class... Member>
constexpr Skip shape = Struct<Member...>::skip;

// Returns the layout of what follows the status NFS4_OK, or null for an unknown operation.
Skip shape_of(Op op) {
  switch (op) {
    case Op::allocate:
    case Op::backchannel_ctl:
    case Op::clone:
    case Op::deallocate:
    case Op::delegpurge:
    case Op::delegreturn:
    case Op::destroy_clientid:
    case Op::destroy_session:
    case Op::free_stateid:
    case Op::layouterror:
    case Op::layoutstats:
    case Op::lockt:
    case Op::lookup:
    case Op::lookupp:
    case Op::nverify:
    case Op::offload_cancel:
    case Op::openattr:
    case Op::putfh:
    case Op::putpubfh:
    case Op::putrootfh:
    case Op::reclaim_complete:
    case Op::release_lockowner:
    case Op::renew:
    case Op::restorefh:
    case Op::savefh:
    case Op::setclientid_confirm:
    case Op::verify:
      return shape<>;
    case Op::close:
    case Op::lock:
    case Op::locku:
    case Op::open_confirm:
    case Op::open_downgrade:
      return shape<Stateid>;
    case Op::link:
    case Op::remove:
    case Op::removexattr:
    case Op::setxattr:
      return shape<ChangeInfo>;
    case Op::getfh:
    case Op::getxattr:
    case Op::set_ssv:
      return shape<Blob>;
    case Op::io_advise:
    case Op::setattr:
    case Op::test_stateid:
      return shape<Array<Word>>;
    case Op::secinfo:
    case Op::secinfo_no_name:
      return shape<Array<Secinfo>>;
    case Op::access:
      return shape<Word, Word>;
    case Op::bind_conn_to_session:
      return shape<Sessionid, Word, Word>;
    case Op::commit:
      return shape<Verifier>;
    case Op::copy:
      return shape<WriteResponse, Word, Word>;
    case Op::copy_notify:
      return shape<Time, Stateid, Array<Netloc>>;
    case Op::create:
      return shape<ChangeInfo, Bitmap>;
    case Op::create_session:
      return shape<Sessionid, Word, Word, ChannelAttributes, ChannelAttributes>;
    case Op::exchange_id:
      return shape<Hyper, Word, Word, StateProtect, Hyper, Blob, Blob, Array<Blob, Blob, Time>>;
    case Op::get_dir_delegation:
      return shape<Union<Case<0, Verifier, Stateid, Bitmap, Bitmap, Bitmap>, Case<1, Word>>>;
    case Op::getattr:
      return shape<Fattr>;
    case Op::getdeviceinfo:
      return shape<Word, Blob, Bitmap>;
    case Op::getdevicelist:
      return shape<Hyper, Verifier, Array<Deviceid>, Word>;
    case Op::layoutcommit:
      return shape<Optional<Hyper>>;
    case Op::layoutget:
      return shape<Word, Stateid, Array<Layout>>;
    case Op::layoutreturn:
      return shape<Optional<Stateid>>;
    case Op::listxattrs:
      return shape<Hyper, Array<Blob>, Word>;
    case Op::offload_status:
      return shape<Hyper, Array<Word>>;
    case Op::open:
      return shape<Stateid, ChangeInfo, Word, Bitmap, Delegation>;
    case Op::read_plus:
      return shape<Word, Array<Content>>;
    case Op::readdir:
      return shape<Verifier, LinkedList<Hyper, Blob, Fattr>, Word>;
    case Op::rename:
      return shape<ChangeInfo, ChangeInfo>;
    case Op::seek:
      return shape<Word, Hyper>;
    case Op::sequence:
      return shape<Sessionid, Words<5>>;
    case Op::setclientid:
      return shape<Hyper, Verifier>;
    case Op::want_delegation:
      return shape<Delegation>;
    case Op::write:
      return shape<Word, Word, Verifier>;
    case Op::write_same:
      return shape<WriteResponse>;
    default:
      return nullptr;
  }
}

}  // namespace

Walk find_compound_data(Bytes results, size_t wanted, std::vector<Bytes>& found) {
  Walker walker{xdr::Decoder(results)};
  // The results start with a status and a tag.
  Struct<Word, Blob>::skip(walker);
  for (uint32_t left = walker.word(); left != 0 && wanted != 0 && walker.is_going(); --left) {
    const Op op{walker.word()};
    const bool succeeded = walker.word() == 0;
    if (succeeded && (op == Op::read || op == Op::readlink)) {
      if (op == Op::read) {
        // The eof flag comes before the data.
        Word::skip(walker);
      }
      if (xdr::Opaque data; walker.decoder(data)) {
        found.push_back(data.bytes);
        --wanted;
      }
    } else if (left != 1) {  // Nothing follows the last result, so it need not be parsed.
      const Skip skip = succeeded ? shape_of(op) : nullptr;
      if (skip != nullptr) {
        skip(walker);
      } else {
        walker.fail_as_unknown();
      }
    }
  }
  if (walker.is_going()) {
    return Walk::done;
  }
  return walker.lost ? Walk::lost : Walk::malformed;
}

}  // namespace rdmarpc::gateway
