#include "mgmt/devices.h"

#include <boost/test/unit_test.hpp>

namespace rdmarpc::mgmt {

// The names are those of Linux's irdma, cxgb4, mlx5, bnxt_re and rxe.
BOOST_AUTO_TEST_CASE(counters_of_loss_and_faults_are_told_from_those_of_traffic) {
  for (const char* const name :
       {"tcpRetransSegs",       "ip4InDiscards",       "tcpInProtoErrors",
        "rxVlanErrors",         "RxECNMrkd",           "ip4InTruncatedPkts",
        "ip6OutNoRoutes",       "ip4RetransSegs",      "ip4OutRsts",
        "rx_icrc_encapsulated", "roce_slow_restart",   "req_remote_invalid_request",
        "cc_rx_ce_pkts",        "missing_resp",        "res_rx_invalid_rkey",
        "res_tx_no_perm",       "res_length_mismatch", "res_exceeds_wqe",
        "res_irrq_oflow",       "res_unsup_opcode",    "res_unaligned_atomic",
        "retry_exceeded_err",   "port_xmit_wait"}) {
    BOOST_TEST(is_error_counter(name), name);
  }
  for (const char* const name :
       {"ip4InSegs", "ip6OutSegs", "rx_write_requests", "rx_atomic_requests", "rx_roce_good_pkts",
        "sent_pkts", "rdma_recvs", "port_xmit_data", "multicast_rcv_packets"}) {
    BOOST_TEST(!is_error_counter(name), name);
  }
}

}  // namespace rdmarpc::mgmt
