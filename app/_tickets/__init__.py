"""Reads lists of tickets, and finds which of them have landed.

No tool has a parser of its own. A file is either Markdown or records, and both give `Draft`s:

    Markdown -> outline -> entries, sections -> markdown -+
    JSON, YAML, CSV -> data -+-> records -----------------+-> links -> order -> TicketList
    front matter -> folder --+

`markdown` picks the entries that are tickets. It has `documents` refuse what is no list, `plans`
order the steps, and `context` share out the other text. `reading` picks the way for a file, and
adds the `specs`. `vocabulary` has every tool's words.
"""
