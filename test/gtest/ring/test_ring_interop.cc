/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

/* Exporting, importing and assigning a ring's memory */

#include "interop_fixture.h"

#include <fcntl.h>

static constexpr size_t SIZE = (3 * MIB) + 5;

class ring_memory : public interop_test {
protected:
    void SetUp() override
    {
        interop_test::SetUp();
        create_exportable(1, SIZE);
        slot = static_cast<uint8_t *>(attributes().slots[0]);
    }

    ucs_status_t try_import(const ucx_replay_descriptor_t &from) const
    {
        void *address;

        return ucx_replay_memory_import(ring, &from, &address);
    }

    uint8_t *slot = nullptr;
};
ENGINE_SUITE(ring_memory, interop_engines);

TEST_P(ring_memory, an_import_is_the_same_memory_and_outlives_its_exporter)
{
    const buffer &source       = host_slot(SIZE);
    ucx_replay_ring_h exporter = ring;
    descriptor exported;

    EXPECT_OK(ucx_replay_memory_export(ring, slot + 1001, MIB, &exported));
    EXPECT_EQ(1001u, exported.offset);
    ring = nullptr;
    create_exportable(0, 0);
    void *view = import(exported);

    EXPECT_OK(ucx_replay_submit(exporter, 0, source.at(), SIZE, nullptr,
                                nullptr));
    EXPECT_OK(ucx_replay_ring_close(exporter));
    EXPECT_BYTES(bytes(source.at(1001), source.at(1001 + MIB)),
                 read(view, MIB));
    EXPECT_OK(ucx_replay_memory_free(ring, view));
}

TEST_P(ring_memory, close_frees_all_that_is_left)
{
    const auto use = [this] {
        descriptor exported;
        void *address;

        create_exportable(2, KIB);
        EXPECT_OK(ucx_replay_memory_alloc(ring, 1, &address));
        EXPECT_OK(ucx_replay_memory_export(ring, address, 1, &exported));
        import(exported);
        add_timeline();
        close();
    };

    use();
    const size_t num_fds = count_fds(), mapped = mapped_size("memfd:");
    use();
    EXPECT_EQ(num_fds, count_fds());
    EXPECT_EQ(mapped, mapped_size("memfd:"));
}

TEST_P(ring_memory, that_is_not_ours_or_in_use_is_left_alone)
{
    const buffer &theirs             = allocate(target_kind(), KIB);
    ucx_replay_table_params_t params = {};
    ucx_replay_table_t id;
    void *ours;

    EXPECT_OK(ucx_replay_memory_alloc(ring, KIB, &ours));
    for (void *address :
         {static_cast<void *>(theirs.at()), UCS_PTR_BYTE_OFFSET(ours, 1),
          static_cast<void *>(nullptr)}) {
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is left alone",
                       ucx_replay_memory_free(ring, address));
    }
    EXPECT_TRUE(theirs.is_right());

    params.field_mask = UCX_REPLAY_TABLE_FIELD_ADDRESS;
    params.address    = UCS_PTR_BYTE_OFFSET(ours, 100);
    EXPECT_OK(ucx_replay_table_add(ring, 2, 8, &params, &id));
    for (void *address : {ours, static_cast<void *>(slot)}) {
        EXPECT_REFUSED(UCS_ERR_BUSY, "holds a slot or a table",
                       ucx_replay_memory_free(ring, address));
    }

    EXPECT_OK(ucx_replay_table_remove(ring, id));
    EXPECT_OK(ucx_replay_memory_free(ring, ours));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "is left alone",
                   ucx_replay_memory_free(ring, ours));
}

TEST_P(ring_memory, that_cannot_be_exported_says_so)
{
    descriptor unused;
    void *address;

    for (const kind type :
         is_gpu() ? gpu().device_kinds : std::vector<kind>{kind::HOST}) {
        EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot export",
                       ucx_replay_memory_export(ring, allocate(type, KIB).at(),
                                                KIB, &unused));
    }

    EXPECT_NE(UCS_OK, ucx_replay_memory_export(ring, slot, 5 * MIB, &unused));
    expect_log(is_gpu() ? "runs past the end" : "cannot export");
    EXPECT_EQ(-1, unused.fd);

    if (is_gpu()) {
        EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "spans several",
                       ucx_replay_memory_export(ring,
                                                allocate(kind::VMM, SIZE).at(),
                                                SIZE, &unused));
        EXPECT_REFUSED(UCS_ERR_NO_MEMORY, "failed",
                       ucx_replay_memory_alloc(ring, size_t(1) << 42,
                                               &address));
    }
}

TEST_P(ring_memory, a_bad_descriptor_is_refused_and_leaks_nothing)
{
    using change = std::function<void(ucx_replay_descriptor_t &)>;
    descriptor good, stranger;

    EXPECT_OK(ucx_replay_memory_export(ring, slot, SIZE, &good));
    stranger.fd = ::open("/dev/null", O_RDWR | O_CLOEXEC);
    const std::vector<std::pair<change, const char *>> mistakes = {
        {[](auto &bad) { bad.fd = -1; }, "is not open"},
        {[&](auto &bad) { bad.fd = stranger.fd; }, "it is no"},
        {[](auto &bad) { bad.size *= 2; }, "size"},
        {[](auto &bad) { bad.size += 1; }, "size"},
        {[](auto &bad) { bad.size = 2 * MIB, bad.length = 0; }, "size"},
        {[](auto &bad) { bad.size = 0; }, "do not fit"},
        {[](auto &bad) { bad.size = SIZE_MAX; }, "64 TiB"},
        {[](auto &bad) { bad.offset = bad.size; }, "do not fit"},
        {[](auto &bad) { bad.offset = 1, bad.length = SIZE_MAX; },
         "do not fit"},
        {[](auto &bad) { bad.uuid[15] ^= 1; }, "another device"},
        {[](auto &bad) { bad.type = UCX_REPLAY_DESCRIPTOR_TIMELINE; },
         "not that of memory"},
        {[](auto &bad) { bad.type = 99; }, "not that of memory"},
        {[](auto &bad) { bad.field_mask = 0; }, "field_mask lacks"}};
    const size_t num_fds = count_fds();

    for (const auto &[spoil, cause] : mistakes) {
        ucx_replay_descriptor_t bad = good;

        spoil(bad);
        EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, cause, try_import(bad));
    }

    memcpy(stranger.uuid, good.uuid, sizeof(good.uuid));
    stranger.size = good.size;
    EXPECT_REFUSED(is_gpu() ? UCS_ERR_INVALID_PARAM : UCS_ERR_UNSUPPORTED,
                   "cannot import", try_import(stranger));
    EXPECT_EQ(num_fds, count_fds());
    EXPECT_OK(try_import(good));
}

TEST_P(ring_memory, is_assigned_with_no_copy_only_from_itself)
{
    const buffer &other_memory = allocate(target_kind(), SIZE);
    transfer_params assigning;
    user_stream writer;

    assigning.field_mask = UCX_REPLAY_TRANSFER_FIELD_FLAGS;
    assigning.flags      = UCX_REPLAY_TRANSFER_FLAG_ASSIGN |
                      UCX_REPLAY_TRANSFER_FLAG_TIMED;
    assigning.after(writer.handle);

    EXPECT_OK(wait(fill(0, other_memory.at(), SIZE, assigning)));
    EXPECT_EQ(1u, num_device_copies());
    EXPECT_OK(release(0));

    if (is_gpu()) {
        writer.pause();
    }

    const ticket in_place = fill(0, slot, SIZE, assigning);
    if (is_gpu()) {
        EXPECT_EQ(UCS_ERR_TIMED_OUT, wait(in_place, MOMENT));
        writer.resume();
    }

    EXPECT_OK(wait(in_place));
    EXPECT_EQ(1u, num_device_copies());
    EXPECT_EQ(0u, details(in_place).path);
    EXPECT_BYTES(other_memory.model, read(slot, SIZE));

    EXPECT_OK(release(0));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "overlap",
                   ucx_replay_submit(ring, 0, slot + 1, KIB, &assigning,
                                     nullptr));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "overlap",
                   ucx_replay_submit(ring, 0, slot, KIB, nullptr, nullptr));
}

class ring_foreign : public ring_memory {};
ENGINE_SUITE(ring_foreign, foreign_engines);

TEST_P(ring_foreign, memory_is_filled_in_place)
{
    const buffer &source = host_slot(KIB);
    foreign_object theirs(GPU_MOCK_FOREIGN_MEMORY, MIB);
    transfer_params params;

    theirs.offset           = 3;
    params.field_mask       = UCX_REPLAY_TRANSFER_FIELD_DESTINATION;
    params.destination      = import(theirs);
    params.destination_size = KIB;
    EXPECT_OK(wait(fill(UCX_REPLAY_NO_SLOT, source.at(), KIB, params)));
    EXPECT_BYTES(source.model, bytes(theirs.data + 3, theirs.data + 3 + KIB));
    EXPECT_EQ(0u, num_device_copies());
}

TEST_P(ring_foreign, memory_of_another_gpu_is_refused_whatever_its_uuid_says)
{
    ucx_replay_ring_params_t params = ring_params(0, 0);
    descriptor exported;

    EXPECT_OK(ucx_replay_memory_export(ring, slot, SIZE, &exported));
    close();
    params.device = "1";
    gpu().primary_context(1);
    EXPECT_OK(ucx_replay_ring_create(&params, &ring));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "by its UUID", try_import(exported));
    memcpy(exported.uuid, gpu().uuid(1).data(), sizeof(exported.uuid));
    EXPECT_REFUSED(UCS_ERR_INVALID_PARAM, "memory of another device",
                   try_import(exported));
}

TEST_P(ring_foreign, a_device_that_lacks_a_feature_says_so)
{
    const foreign_object semaphore(GPU_MOCK_FOREIGN_TIMELINE, 8);
    ucx_replay_timeline_t id;
    void *address;

    setenv("GPU_MOCK_LACKS", "103", 1);
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot share its memory",
                   ucx_replay_memory_alloc(ring, 1, &address));
    setenv("GPU_MOCK_LACKS", "114", 1);
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot import timeline",
                   ucx_replay_timeline_add(ring, &semaphore, &id));
    setenv("GPU_MOCK_LACKS", "122", 1);
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "by a word",
                   ucx_replay_timeline_add(ring, nullptr, &id));
    unsetenv("GPU_MOCK_LACKS");
}

/* The fixture checks for leaks in the driver */
TEST_P(ring_foreign, each_call_to_the_driver_fails_in_turn)
{
    const foreign_object memory(GPU_MOCK_FOREIGN_MEMORY, MIB),
            semaphore(GPU_MOCK_FOREIGN_TIMELINE, 8);
    unsigned nth = 0;

    close();
    const size_t num_fds = count_fds();
    for (bool has_failed = true; has_failed && !HasFailure();) {
        ucx_replay_timeline_t id;
        descriptor exported;
        void *address;

        create_exportable(0, 0);
        the_mock.fail(nullptr, ++nth, false);
        const bool went_well =
                (ucx_replay_memory_alloc(ring, 1, &address) == UCS_OK) &&
                (ucx_replay_memory_export(ring, address, 1, &exported) ==
                 UCS_OK) &&
                (try_import(exported) == UCS_OK) &&
                (try_import(memory) == UCS_OK) &&
                (ucx_replay_timeline_add(ring, nullptr, &id) == UCS_OK) &&
                (ucx_replay_timeline_add(ring, &semaphore, &id) == UCS_OK) &&
                (signal(id, 1) == UCS_OK);
        close();
        has_failed = the_mock.heal();
        EXPECT_TRUE(!take_log().empty() || went_well)
                << "call " << nth << " failed silently";
        EXPECT_TRUE(has_failed || went_well);
    }

    EXPECT_GT(nth, 50u);
    EXPECT_EQ(num_fds, count_fds());
}

class ring_without_interop : public interop_test {};

static std::vector<engine> other_engines()
{
    return has_interop() ? std::vector<engine>{} : kernel_engines();
}

ENGINE_SUITE(ring_without_interop, other_engines);

TEST_P(ring_without_interop, says_so)
{
    ucx_replay_timeline_t id;
    descriptor unused;
    void *address;

    create(1, KIB);
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot share",
                   ucx_replay_memory_alloc(ring, 1, &address));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot share",
                   ucx_replay_memory_import(ring, &unused, &address));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot share",
                   ucx_replay_memory_export(ring, slots[0]->at(), 1, &unused));
    EXPECT_REFUSED(UCS_ERR_UNSUPPORTED, "cannot share",
                   ucx_replay_timeline_add(ring, nullptr, &id));
}
