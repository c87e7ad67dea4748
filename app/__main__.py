"""Where the `creche` command begins. What every session of a host runs loads next to nothing."""

import sys


def main() -> None:
    try:
        _run_command()
    except BaseException as ending:
        if not isinstance(ending, SystemExit) or ending.code:
            from creche.hosts.client.launch import leave_no_daemon

            leave_no_daemon()
        if isinstance(ending, KeyboardInterrupt):  # While modules load. Later, commands see to it.
            sys.exit(130)
        raise


def _run_command() -> None:
    replay = None
    if sys.argv[1:] == ["statusline"] and sys.stdin and not sys.stdin.isatty():
        from creche.hosts.hook.status import print_status_line

        return print_status_line(sys.stdin.buffer.read())
    if sys.argv[1:] == ["mcp"]:
        from creche.hosts.mcp.greeter import greet

        replay = greet()
        if not replay:
            return None
    if sys.argv[1:2] == ["run"] and sys.argv[2:] and not {"-h", "--help"} & set(sys.argv):
        from creche.hosts.client.launch import launch_ahead, unwind_at_signals

        unwind_at_signals()
        launch_ahead()  # A daemon takes longer to load than the rest of this command.
    from creche import _cli

    return _cli.main(replay)


if __name__ == "__main__":
    main()
