"""From Python 3.14 an annotation may name, with no quotes, a type that was never imported."""

import sys

import pytest

from creche import CrecheError

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")


async def test_types_that_can_be_read_are_used_beside_those_that_cannot(lab):
    flow = lab.write("""
        from dataclasses import dataclass

        @dataclass
        class Size:
            lines: int

        def double(size: NeverImported) -> Size:
            return Size(size.lines * 2)

        def count() -> NeverImported:
            return 1

        async def process(inputs: Size, ctx: NeverImported) -> NeverImported:
            return (await ctx.step(double, inputs)).lines + await ctx.step(count)
    """)
    async with lab.open():
        assert (await lab.run(flow, {"lines": 3})).output == 7


async def test_an_unreadable_type_of_inputs_is_named(lab):
    flow = lab.write("async def process(inputs: NeverImported, ctx): ...")
    async with lab.open():
        with pytest.raises(CrecheError, match=r"Cannot read the type .*NeverImported"):
            await lab.run(flow)
