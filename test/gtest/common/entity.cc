/**
 * Copyright (c) The ucx-replay authors, 2026.
 * SPDX-License-Identifier: BSD-3-Clause
 */

#include "entity.h"
#include "uct/abi/uct_private.h"

#include <ucp/api/ucp.h>

#include <dlfcn.h>

#include <ucs/vfs/base/vfs_obj.h>

#include <chrono>
#include <cstring>
#include <thread>

static constexpr std::chrono::seconds SPIN_LIMIT(60);

void ucs_check(ucs_status_t status, const char *call)
{
    if (UCS_STATUS_IS_ERR(status)) {
        throw std::runtime_error(std::string(call) + ": " +
                                 ucs_status_string(status));
    }
}

void spin_until(const std::function<bool()> &is_done,
                const std::function<void()> &step)
{
    const auto deadline = std::chrono::steady_clock::now() + SPIN_LIMIT;

    while (!is_done()) {
        if (std::chrono::steady_clock::now() > deadline) {
            throw std::runtime_error("timed out");
        }
        step();
    }
}

static void complete(uct_completion_t *base)
{
    auto *self = static_cast<completion *>(base);

    ++self->num_calls;
    if (self->on_done) {
        self->on_done();
    }
}

completion::completion(int expected) :
    uct_completion_t{complete, expected, UCS_OK}
{
}

uct_component_h replay_component()
{
    uct_component_h found = nullptr;
    uct_component_h *components;
    unsigned count;

    UCS_CHECK(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; ++i) {
        uct_component_attr_t attr = {};
        attr.field_mask           = UCT_COMPONENT_ATTR_FIELD_NAME;
        UCS_CHECK(uct_component_query(components[i], &attr));
        if (strcmp(attr.name, "replay_copy") == 0) {
            found = components[i];
        }
    }

    uct_release_component_list(components);
    if (found == nullptr) {
        throw std::runtime_error(
                "UCX did not load the plugin; set UCX_PLUGIN_PATH");
    }

    return found;
}

static ucs_status_t
on_active_message(void *arg, void *data, size_t length, unsigned)
{
    auto *self = static_cast<entity *>(arg);
    const bytes message(static_cast<uint8_t *>(data),
                        static_cast<uint8_t *>(data) + length);

    self->messages.push_back(message);
    if (self->on_message) {
        self->on_message(message);
    }

    return self->message_status;
}

static ucs_status_t on_error(void *arg, uct_ep_h, ucs_status_t status)
{
    static_cast<entity *>(arg)->failures.push_back(status);
    return UCS_OK;
}

entity::entity(const settings &config)
{
    uct_iface_params_t params = {};
    uct_iface_config_t *iface_config;
    uct_md_config_t *md_config;

    UCS_CHECK(uct_md_config_read(replay_component(), nullptr, nullptr,
                                 &md_config));
    UCS_CHECK(uct_md_open(replay_component(), "replay_copy", md_config, &md));
    uct_config_release(md_config);

    UCS_CHECK(uct_md_iface_config_read(md, "replay_co", nullptr, nullptr,
                                       &iface_config));
    for (const auto &[name, value] : config) {
        UCS_CHECK(uct_config_modify(iface_config,
                                    ("REPLAY_COPY_" + name).c_str(),
                                    value.c_str()));
    }

    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                        UCT_IFACE_PARAM_FIELD_DEVICE |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
    params.err_handler     = on_error;
    params.err_handler_arg = this;
    params.open_mode       = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device     = {"replay_co", "replay"};
    UCS_CHECK(
            ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &m_async));
    UCS_CHECK(uct_worker_create(m_async, UCS_THREAD_MODE_SINGLE, &worker));
    UCS_CHECK(uct_iface_open(md, worker, &params, iface_config, &iface));
    uct_config_release(iface_config);

    UCS_CHECK(
            uct_iface_set_am_handler(iface, AM_ID, on_active_message, this, 0));
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    ep = connect(*this);
}

entity::~entity()
{
    close_iface();
    for (uct_mem_h memh : m_handles) {
        uct_md_mem_dereg(md, memh);
    }

    uct_worker_destroy(worker);
    ucs_async_context_destroy(m_async);
    uct_md_close(md);
}

void entity::close_iface()
{
    if (ep != nullptr) {
        uct_ep_destroy(std::exchange(ep, nullptr));
    }

    if (iface != nullptr) {
        uct_iface_close(std::exchange(iface, nullptr));
    }
}

bytes entity::address() const
{
    uct_iface_attr_t attr;

    UCS_CHECK(uct_iface_query(iface, &attr));
    bytes result(attr.iface_addr_len);
    UCS_CHECK(uct_iface_get_address(iface, reinterpret_cast<uct_iface_addr_t *>(
                                                   result.data())));
    return result;
}

ucs_status_t
entity::try_connect(const bytes &peer_address, uct_ep_h &result) const
{
    uct_ep_params_t params = {};

    params.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                        UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.iface      = iface;
    params.iface_addr = reinterpret_cast<const uct_iface_addr_t *>(
            peer_address.data());
    return uct_ep_create(&params, &result);
}

uct_ep_h entity::connect(const entity &peer) const
{
    uct_ep_h result;

    UCS_CHECK(try_connect(peer.address(), result));
    return result;
}

void entity::reconnect(const bytes &peer_address)
{
    if (ep != nullptr) {
        uct_ep_destroy(std::exchange(ep, nullptr));
    }

    UCS_CHECK(try_connect(peer_address, ep));
}

bool entity::can_reach(const bytes &peer_address) const
{
    uct_iface_is_reachable_params_t params = {};

    params.field_mask = UCT_IFACE_IS_REACHABLE_FIELD_DEVICE_ADDR |
                        UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR |
                        UCT_IFACE_IS_REACHABLE_FIELD_IFACE_ADDR_LENGTH;
    params.device_addr = reinterpret_cast<const uct_device_addr_t *>("");
    params.iface_addr  = reinterpret_cast<const uct_iface_addr_t *>(
            peer_address.data());
    params.iface_addr_length = peer_address.size();
    return uct_iface_is_reachable_v2(iface, &params);
}

bytes entity::pack_key(const registration &keys) const
{
    uct_md_attr_t attr;

    UCS_CHECK(uct_md_query(md, &attr));
    bytes packed(attr.rkey_packed_size);
    UCS_CHECK(uct_md_mkey_pack(md, keys.memh, packed.data()));
    return packed;
}

uct_rkey_t unpack_key(const bytes &packed)
{
    uct_rkey_bundle_t bundle;

    UCS_CHECK(uct_rkey_unpack(replay_component(), packed.data(), &bundle));
    return bundle.rkey;
}

ucs_status_t entity::try_register(void *address, size_t length,
                                  registration &keys, unsigned flags)
{
    const ucs_status_t status = uct_md_mem_reg(md, address, length,
                                               (flags & UCT_MD_MEM_ACCESS_ALL) ?
                                                       flags :
                                                       (UCT_MD_MEM_ACCESS_ALL |
                                                        flags),
                                               &keys.memh);

    if (status == UCS_OK) {
        m_handles.push_back(keys.memh);
        keys.rkey = unpack_key(pack_key(keys));
    }

    return status;
}

registration
entity::register_range(void *address, size_t length, unsigned flags)
{
    registration keys;

    UCS_CHECK(try_register(address, length, keys, flags));
    return keys;
}

place entity::register_buffer(buffer &memory)
{
    return {&memory, 0, register_range(memory.at(), memory.size())};
}

ucs_status_t entity::allocate(ucs_memory_type_t type, size_t length,
                              uct_allocated_memory_t &memory)
{
    const uct_alloc_method_t method = UCT_ALLOC_METHOD_MD;
    uct_mem_alloc_params_t params   = {};

    params.field_mask = UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE |
                        UCT_MEM_ALLOC_PARAM_FIELD_MDS;
    params.mem_type = type;
    params.mds      = {&md, 1};
    return uct_mem_alloc(length, &method, 1, &params, &memory);
}

ucs_status_t entity::deregister(const registration &keys)
{
    m_handles.remove(keys.memh);
    return uct_md_mem_dereg(md, keys.memh);
}

static ucs_status_t
modelled(ucs_status_t status, const place &dst, const place &src, size_t length)
{
    if (!UCS_STATUS_IS_ERR(status)) {
        dst.expect(src, length);
    }

    return status;
}

ucs_status_t entity::put(const place &remote, const place &local, size_t length,
                         uct_completion_t *comp) const
{
    const uct_iov_t iov = local.iov(length);

    return modelled(uct_ep_put_zcopy(ep, &iov, 1, remote.address(),
                                     remote.keys.rkey, comp),
                    remote, local, length);
}

ucs_status_t entity::get(const place &local, const place &remote, size_t length,
                         uct_completion_t *comp) const
{
    const uct_iov_t iov = local.iov(length);

    return modelled(uct_ep_get_zcopy(ep, &iov, 1, remote.address(),
                                     remote.keys.rkey, comp),
                    local, remote, length);
}

ucs_status_t
entity::put_short(const place &remote, const place &local, size_t length) const
{
    return modelled(uct_ep_put_short(ep, local.pointer(), length,
                                     remote.address(), remote.keys.rkey),
                    remote, local, length);
}

ucs_status_t
entity::put_bcopy(const place &remote, const place &local, size_t length) const
{
    std::string_view data(reinterpret_cast<char *>(local.pointer()), length);
    const auto pack = [](void *dst, void *arg) {
        return static_cast<std::string_view *>(arg)->copy(static_cast<char *>(
                                                                  dst),
                                                          SIZE_MAX);
    };
    const ssize_t result = uct_ep_put_bcopy(ep, pack, &data, remote.address(),
                                            remote.keys.rkey);

    EXPECT_TRUE((result < 0) || (size_t(result) == length));
    return modelled((result < 0) ? ucs_status_t(result) : UCS_OK, remote, local,
                    length);
}

ucs_status_t
entity::get_short(const place &local, const place &remote, size_t length) const
{
    return modelled(uct_ep_get_short(ep, local.pointer(), length,
                                     remote.address(), remote.keys.rkey),
                    local, remote, length);
}

unsigned ucx_minor()
{
    unsigned major, minor, patch;

    ucp_get_version(&major, &minor, &patch);
    return minor;
}

ucs_status_t entity::put_sgl(const std::vector<place> &remotes,
                             const std::vector<place> &locals,
                             const std::vector<size_t> &lengths,
                             uct_completion_t *comp) const
{
    /* That release has another operation in the put's place */
    return (ucx_minor() == 20) ? get_sgl(remotes, locals, lengths, comp) :
                                 rma_sgl(true, remotes, locals, lengths, comp);
}

ucs_status_t entity::get_sgl(const std::vector<place> &locals,
                             const std::vector<place> &remotes,
                             const std::vector<size_t> &lengths,
                             uct_completion_t *comp) const
{
    return rma_sgl(false, remotes, locals, lengths, comp);
}

ucs_status_t entity::rma_sgl(bool is_put, const std::vector<place> &remotes,
                             const std::vector<place> &locals,
                             const std::vector<size_t> &lengths,
                             uct_completion_t *comp) const
{
    std::vector<void *> pointers;
    std::vector<uct_mem_h> handles;
    std::vector<uint64_t> addresses;
    std::vector<uct_rkey_t> keys;

    for (size_t i = 0; i < lengths.size(); ++i) {
        pointers.push_back(locals[i].pointer());
        handles.push_back(locals[i].keys.memh);
        addresses.push_back(remotes[i].address());
        keys.push_back(remotes[i].keys.rkey);
    }

    /* Not every release has a call for these, but the tests need lists of rows
     */
    const auto *ops = reinterpret_cast<uct_base_iface_t *>(iface)->internal_ops;
    const auto copy =
            reinterpret_cast<uct_replay_sgl_func_t>(dlsym(RTLD_DEFAULT, is_put ? "uct_ep_put_sgl_zcopy" : "uct_ep_get_sgl_zcopy")) ?:
                    (is_put ? ops->ep_put_sgl_zcopy : ops->ep_get_sgl_zcopy);
    const ucs_status_t status = copy(ep, pointers.data(), lengths.data(),
                                     handles.data(), addresses.data(),
                                     keys.data(), nullptr, nullptr,
                                     lengths.size(), comp);
    for (size_t i = 0; i < lengths.size(); ++i) {
        modelled(status, (is_put ? remotes : locals)[i],
                 (is_put ? locals : remotes)[i], lengths[i]);
    }

    return status;
}

unsigned entity::progress() const
{
    const unsigned count = uct_worker_progress(worker);

    /* The thread or process that the caller waits for may need this core */
    if (count == 0) {
        std::this_thread::yield();
    }

    return count;
}

void entity::wait(const std::function<bool()> &is_done) const
{
    spin_until(is_done, [this] { progress(); });
}

ucs_status_t entity::wait(const completion &comp) const
{
    wait([&] { return comp.num_calls > 0; });
    return comp.status;
}

ucs_status_t entity::retry(const std::function<ucs_status_t()> &operation) const
{
    ucs_status_t status;

    wait([&] { return (status = operation()) != UCS_ERR_NO_RESOURCE; });
    return status;
}

ucs_status_t entity::flush() const
{
    completion comp;
    const ucs_status_t status = retry(
            [&] { return uct_ep_flush(ep, 0, &comp); });

    return (status == UCS_INPROGRESS) ? wait(comp) : status;
}

ucs_status_t entity::poll_flush(bool is_iface) const
{
    return is_iface ? uct_iface_flush(iface, 0, nullptr) :
                      uct_ep_flush(ep, 0, nullptr);
}

unsigned long entity::counter(const std::string &name) const
{
    ucs_string_buffer_t text;
    char path[128];

    snprintf(path, sizeof(path), "/uct/worker/%p/iface/%p/counters/%s",
             static_cast<void *>(worker), static_cast<void *>(iface),
             name.c_str());
    ucs_string_buffer_init(&text);

    /* Querying the interface's path makes UCX populate that VFS directory */
    ucs_vfs_path_info_t info;
    ucs_vfs_path_get_info(std::string(path, strstr(path, "/counters")).c_str(),
                          &info);
    UCS_CHECK(ucs_vfs_path_read_file(path, &text));

    const unsigned long value = std::stoul(ucs_string_buffer_cstr(&text));
    ucs_string_buffer_cleanup(&text);
    return value;
}

ucs_status_t send_number(uct_ep_h ep, uint64_t number)
{
    return uct_ep_am_short(ep, entity::AM_ID, number, nullptr, 0);
}

uint64_t number_in(const bytes &message)
{
    uint64_t number;

    memcpy(&number, message.data(), sizeof(number));
    return number;
}
