suites += \
    test/gtest/ucp/test_ucp.cc \
    test/gtest/ucp/test_ucp_faults.cc \
    test/gtest/ucp/test_ucp_peer.cc \
    test/gtest/ucp/test_ucp_pins.cc
