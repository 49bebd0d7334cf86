"""Which settings make UCX offer the transport, and that no mix of transports aborts."""

import pytest

LISTED = "Transport: replay_co"


@pytest.mark.parametrize(
    "tls",
    [
        "replay_copy",
        "replay_co",
        "tcp,replay_copy",
        "replay_copy,tcp",
        "Replay_Copy",
        "REPLAY-COPY",
        "tcp, replay_copy ",
        "\\replay_copy",
    ],
)
def test_naming_it_selects_it(run, tls):
    assert LISTED in run("ucx_info -d", UCX_TLS=tls)
    output = run("ucx_info -p -u t", UCX_TLS=tls)
    assert "replay_co/replay" in output
    assert "WARN" not in output


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"UCX_TLS": "all"},
        {"UCX_TLS": "^tcp"},
        {"UCX_TLS": "self,tcp"},
        {"UCX_TLS": "self,replay_copy2"},
        {"UCX_TLS": "^replay_copy"},
        {"UCX_TLS": "^tcp,replay_copy", "UCX_REPLAY_COPY_ENABLE": "y"},
    ],
    ids=str,
)
def test_otherwise_it_stays_out(run, variables):
    assert LISTED not in run("ucx_info -d", **variables)
    assert "replay_co/" not in run("ucx_info -p -u t", **variables)


@pytest.mark.parametrize("value", ["y", "YES", " On", "true", "1"])
def test_enable_offers_it_beside_the_others(run, value):
    output = run("ucx_info -p -u t", UCX_REPLAY_COPY_ENABLE=value)
    assert "replay_co/replay" in output
    assert "self/memory" in output


def test_list_under_a_prefix_counts(run):
    assert LISTED in run("ucx_info -d", OMPI_UCX_TLS="replay_copy")
    assert LISTED not in run("ucx_info -d", NOTUCX_TLS="replay_copy")


def test_ucx_conf_selects_it_by_the_short_name(run, tmp_path):
    (tmp_path / "ucx.conf").write_text("UCX_TLS=replay_co\n")
    assert "replay_co/replay" in run("ucx_info -p -u t", UCX_CONFIG_DIR=str(tmp_path))


@pytest.mark.parametrize(
    "tls",
    [
        "all",
        "^tcp",
        "self,replay_copy,cuda",
        "self,replay_copy,cuda_copy,gdr_copy",
        "replay_copy",
        "replay_copy,cuda_copy",
        "replay_copy,gdr_copy",
        "^gdr_copy",
        "^cuda",
    ],
)
def test_no_mix_with_cuda_copy_and_gdr_copy_aborts(run, on_mock, mocks, preload, tls):
    output = run(
        "ucx_info -p -w -u t",
        UCX_TLS=tls,
        UCX_REPLAY_COPY_ENABLE="y",
        **preload(mocks / "libuct_rivals.so.0"),
        **on_mock,
    )
    assert "UCP worker" in output
    assert "replay_co/replay" in output


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("tls", ["all", "replay_copy,cuda_copy", "self,sm,cuda,replay_copy"])
@pytest.mark.parametrize("test", ["tag_bw", "ucp_put_bw"])
def test_it_works_beside_the_real_cuda_transports(run, tls, test):
    command = f"ucx_perftest -l -t {test} -n 100 -w 10 -s 100000 -m host,cuda"
    assert "Final:" in run(command, UCX_TLS=tls, UCX_REPLAY_COPY_ENABLE="y")


def test_one_memory_domain_for_each_component_gives_a_warning(run, ucx_minor):
    if ucx_minor < 19:
        pytest.skip("this UCX has no such setting")
    variables = {"UCX_TLS": "self,replay_copy", "UCX_MAX_COMPONENT_MDS": "1"}
    assert "set UCX_MAX_COMPONENT_MDS to 2" in run("ucx_info -w -u t", **variables)
