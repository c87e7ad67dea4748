"""The daemon's side of the wire: its sockets, and the connections that they take."""
