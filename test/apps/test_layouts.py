"""Checks the declarations in src/uct/abi against the DWARF of the installed libuct."""

import functools
import re
import shutil
from pathlib import Path

import pytest

elffile = pytest.importorskip("elftools.elf.elffile", reason="python3 lacks pyelftools")

ABI = Path(__file__).parents[2] / "src" / "uct" / "abi"
WRAPPERS = {"DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type"}
# Source files of libuct that together use every declaration
UCT_SOURCES = re.compile(r"base/uct_(md|iface|component|mem)\.c$")
# Structs that have gained members at their ends, and operations that have gained parameters
GROWN = {"uct_md_ops", "uct_iface_internal_ops_t", "uct_md_attr_v2_t", "uct_md_mem_reg_params_t"}
WRAPPED_FOR_1_18 = {"mem_alloc", "rkey_unpack"}


def attribute(die, name):
    value = die.attributes[f"DW_AT_{name}"].value if f"DW_AT_{name}" in die.attributes else None
    return value.decode() if isinstance(value, bytes) else value


def type_of(die):
    """The type of a declaration, with typedefs and qualifiers removed, or None for void."""
    while "DW_AT_type" in die.attributes:
        die = die.get_DIE_from_attribute("DW_AT_type")
        if die.tag not in WRAPPERS:
            return die
    return None


def size_of(die):
    if die is None:
        return 0
    if die.tag != "DW_TAG_array_type":
        return attribute(die, "byte_size")
    (bounds,) = die.iter_children()
    return (attribute(bounds, "upper_bound") + 1) * size_of(type_of(die))


def signature(function):
    parameters = [c for c in function.iter_children() if c.tag == "DW_TAG_formal_parameter"]
    return [size_of(type_of(die)) for die in [function, *parameters]]


def describe(member):
    kind = type_of(member)
    target = type_of(kind) if kind.tag == "DW_TAG_pointer_type" else None
    is_function = target is not None and target.tag == "DW_TAG_subroutine_type"
    offset = attribute(member, "data_member_location")
    return offset, size_of(kind), signature(target) if is_function else None


def members_of(struct):
    return {attribute(member, "name"): member for member in struct.iter_children()}


def is_untyped(member):
    declared = member.get_DIE_from_attribute("DW_AT_type")
    return attribute(declared, "name") == "uct_replay_unused_func_t" or describe(member)[2] is None


@functools.cache
def read_declarations(path, sources):
    """Maps the name of each complete struct, function and enumerator to its entry."""
    found = {}
    dwarf = elffile.ELFFile.load_from_path(path).get_dwarf_info()
    for unit in dwarf.iter_CUs():
        top = unit.get_top_DIE()
        if not sources.search(attribute(top, "name")):
            continue
        for die in top.iter_children():
            entries = die.iter_children() if die.tag == "DW_TAG_enumeration_type" else [die]
            for entry in entries:
                named = type_of(entry) if entry.tag == "DW_TAG_typedef" else entry
                is_opaque = named is None or (
                    named.tag == "DW_TAG_structure_type" and size_of(named) is None
                )
                if not is_opaque:
                    found.setdefault(attribute(entry, "name"), named)
    return found


def declared_names(pattern):
    text = "".join(header.read_text() for header in sorted(ABI.glob("uct_*.h")))
    names = set(re.findall(pattern, text, re.MULTILINE))
    return sorted(name for name in names if not re.search(r"_1_\d\d", name))


def for_release(name, ours, ucx_minor):
    """Our declaration of a name: the first that is named for this release or a later one."""
    pattern = re.sub(r"(_t)?$", r"_1_{}\1", name, count=1)
    names = (pattern.format(minor) for minor in range(ucx_minor, 100))
    return ours[next(filter(ours.__contains__, names), name)]


@pytest.fixture(scope="module")
def theirs(run):
    path = re.search(r"libuct\.so\.0 => (\S+)", run(["ldd", shutil.which("ucx_info")]))[1]
    if not elffile.ELFFile.load_from_path(path).has_section(".debug_info"):
        pytest.skip(f"{path} has no DWARF")
    return read_declarations(path, UCT_SOURCES)


@pytest.fixture(scope="module")
def ours(mocks):
    # This library is built from our declarations, with unused types kept
    return read_declarations(str(mocks / "libforked_ucx.so.0"), re.compile(""))


@pytest.mark.parametrize("name", declared_names(r"^(?:struct (?=\w+ \{)|\} )(uct_\w+)"))
def test_type(theirs, ours, ucx_minor, name):
    if ucx_minor < 22 and name in ("uct_md_mem_attr_v2_t", "uct_iface_attr_v2_t"):
        pytest.skip("it belongs to a later release")
    mine = for_release(name, ours, ucx_minor)
    size = size_of(theirs[name])
    if mine.tag != "DW_TAG_structure_type":
        assert size_of(mine) == size
        return

    real, declared = members_of(theirs[name]), members_of(mine)
    assert size_of(mine) == size or (size_of(mine) > size and name in GROWN)
    for field, member in declared.items():
        if field not in real:
            assert field == "opaque" or describe(member)[0] >= size, field
        elif ucx_minor > 18 or field not in WRAPPED_FOR_1_18:
            checked = 2 if is_untyped(member) else 3
            assert describe(member)[:checked] == describe(real[field])[:checked], field


@pytest.mark.parametrize("name", declared_names(r"^    (UCT_\w+) += "))
def test_constant(theirs, ours, ucx_minor, name):
    if name not in theirs:
        pytest.skip("libuct's DWARF does not have it")
    mine = for_release(name, ours, ucx_minor)
    assert attribute(mine, "const_value") == attribute(theirs[name], "const_value")
