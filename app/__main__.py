"""Where the `creche` command begins. What a host calls every few seconds loads next to nothing."""

import sys


def main() -> None:
    if sys.argv[1:] == ["statusline"] and sys.stdin and not sys.stdin.isatty():
        from creche.hosts.hook.status import print_status_line

        return print_status_line(sys.stdin.buffer.read())
    from creche import _cli

    return _cli.main()


if __name__ == "__main__":
    main()
