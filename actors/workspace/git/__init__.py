"""Git, as Creche uses it: commands, snapshots of files, diffs, refs and branches."""
