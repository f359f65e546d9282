#include "tests/xprt/fabric/verbs/spy.h"

#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstring>

rdmarpc::test::Spy rdmarpc::test::spy;
using rdmarpc::test::spy;

#define REAL(verb) reinterpret_cast<decltype(&(verb))>(dlsym(RTLD_NEXT, #verb))

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  const int error = REAL(ibv_query_device)(context, device_attr);
  device_attr->vendor_id = spy.vendor.value_or(device_attr->vendor_id);
  device_attr->max_sge_rd = spy.max_read_sge.value_or(device_attr->max_sge_rd);
  return error;
}

ibv_fork_status ibv_is_fork_initialized() {
  return spy.fork_is_unsafe ? IBV_FORK_DISABLED : REAL(ibv_is_fork_initialized)();
}

// ibv_query_port() is inline, and goes through the context.
static void spy_on_ports(ibv_context* context) {
  static decltype(verbs_context::query_port) real = nullptr;
  constexpr auto query =
      +[](ibv_context* device, uint8_t number, ibv_port_attr* port, size_t size) {
        const int error = real(device, number, port, size);
        port->link_layer = spy.link_layer.value_or(port->link_layer);
        port->state = spy.port_state.value_or(port->state);
        return error;
      };
  verbs_context* const verbs = verbs_get_ctx(context);
  if (verbs->query_port != query) {
    real = verbs->query_port;
    verbs->query_port = query;
  }
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  const int result = REAL(rdma_bind_addr)(id, addr);
  if (result == 0 && id->verbs != nullptr) {
    spy_on_ports(id->verbs);
  }
  return result;
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const int result = REAL(rdma_get_cm_event)(channel, event);
  if (result == 0 && (*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST && spy.claim) {
    std::memcpy(&(*event)->id->route.addr.dst_storage, spy.claim->data(), spy.claim->size());
  }
  return result;
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  if (spy.starved_requests != 0) {
    --spy.starved_requests;
    errno = ENOMEM;
    return nullptr;
  }
  const ibv_qp_cap& wish = qp_init_attr->cap;
  if (wish.max_send_wr > spy.most_send_entries || wish.max_recv_wr > spy.most_receive_entries ||
      wish.max_inline_data > spy.most_inline) {
    errno = EINVAL;
    return nullptr;
  }
  ibv_qp* const qp = REAL(ibv_create_qp)(pd, qp_init_attr);
  if (qp != nullptr) {
    spy.queue_pairs.push_back(qp);
  }
  return qp;
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  if (cqe > spy.most_completions) {
    errno = ENOMEM;
    return nullptr;
  }
  spy.completion_queues.push_back({cqe, comp_vector});
  return REAL(ibv_create_cq)(context, cqe, cq_context, channel, comp_vector);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  spy.last_access = access;
  return REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}
