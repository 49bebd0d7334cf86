suites += \
    test/gtest/peer/test_crowd.cc \
    test/gtest/peer/test_bounce.cc \
    test/gtest/peer/test_direct.cc \
    test/gtest/peer/test_peer.cc \
    test/gtest/peer/test_peer_amo.cc \
    test/gtest/peer/test_peer_bursts.cc \
    test/gtest/peer/test_peer_faults.cc \
    test/gtest/peer/test_peer_limits.cc \
    test/gtest/peer/test_peer_sharing.cc \
    test/gtest/peer/test_revoking.cc \
    test/gtest/peer/test_wire.cc
