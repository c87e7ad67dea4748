"""Reads lists of tickets, and finds which of them have landed.

No tool has a parser of its own. A file is either Markdown or records, and both give `Draft`s:

    Markdown -> outline -> entries -> markdown, with plans and context -+
                                                                        +-> links -> order
    JSON, YAML, CSV -> data -+-> records, with values ------------------+
    front matter -> folder --+

`reading` picks the way and adds the `specs`. `vocabulary` has every tool's words.
"""
