suites += \
    test/gtest/uct/test_amo.cc \
    test/gtest/uct/test_bad_input.cc \
    test/gtest/uct/test_contract.cc \
    test/gtest/uct/test_cuda.cc \
    test/gtest/uct/test_faults.cc \
    test/gtest/uct/test_flow.cc \
    test/gtest/uct/test_footprint.cc \
    test/gtest/uct/test_guest.cc \
    test/gtest/uct/test_hip.cc \
    test/gtest/uct/test_interval.cc \
    test/gtest/uct/test_linger.cc \
    test/gtest/uct/test_md.cc \
    test/gtest/uct/test_messages.cc \
    test/gtest/uct/test_order.cc \
    test/gtest/uct/test_paths.cc \
    test/gtest/uct/test_pins.cc \
    test/gtest/uct/test_property.cc \
    test/gtest/uct/test_rma.cc
