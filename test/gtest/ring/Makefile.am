suites += \
    test/gtest/ring/test_ring.cc \
    test/gtest/ring/test_ring_consumer.cc \
    test/gtest/ring/test_ring_faults.cc \
    test/gtest/ring/test_ring_interop.cc \
    test/gtest/ring/test_ring_order.cc \
    test/gtest/ring/test_ring_producers.cc \
    test/gtest/ring/test_ring_read_only.cc \
    test/gtest/ring/test_ring_shortages.cc \
    test/gtest/ring/test_ring_sleep.cc \
    test/gtest/ring/test_ring_tables.cc \
    test/gtest/ring/test_ring_timelines.cc \
    test/gtest/ring/test_sampler.cc
