"""The address book, which knows the name behind each address that a look-up has given."""

from __future__ import annotations

import itertools
import threading

# The networks of AS112 count as public, but exist to swallow traffic that should not have left.
_PUBLIC = ("192.31.196.", "192.175.48."), ("2620:4f:8000::", "2001:4:112::")
# Those that are reserved for documentation count as private, and are routed nowhere.
_PRIVATE = ("192.0.2.", "198.51.100."), ("2001:db8::", "2001:db8:1::")
_PRIVATE_ENDS = (".local", ".internal", ".localdomain", ".lan", ".home", ".corp", ".arpa", ".svc")
_MOST_ADDRESSES = 4096


class AddressBook:
    """The addresses that look-ups have given in this process, whether real or made up."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._made_up: dict[str, str] = {}
        self._real: dict[str, list[str]] = {}
        self._awaited: dict[tuple[str, int | None], str] = {}

    def make_up(self, name: str, *, ipv6: bool = False) -> str:
        """An address for `name` alone. Once all are taken, the oldest is given out again."""
        is_private = "." not in name or name.endswith(_PRIVATE_ENDS)
        networks = (_PRIVATE if is_private else _PUBLIC)[ipv6]
        with self._lock:
            taken = [each for each in self._made_up if each.startswith(networks)]
            own = (each for each in taken if self._made_up[each] == name)
            every = (f"{network}{number}" for network in networks for number in range(2, 255))
            free = (each for each in every if each not in self._made_up)
            address = next(itertools.chain(own, free, taken))
            self._made_up.pop(address, None)
            self._made_up[address] = name
        return address

    def note(self, name: str, address: str, port: int | None) -> None:
        """A real look-up has given `address`."""
        with self._lock:
            if max(len(self._real), len(self._awaited)) > _MOST_ADDRESSES:
                self.forget_real()
            others = [each for each in self._real.get(address, ()) if each != name]
            self._real[address] = [*others, name]
            self._awaited[address, port] = name

    def forget_real(self) -> None:
        self._real, self._awaited = {}, {}

    def is_made_up(self, address: str) -> bool:
        return address in self._made_up

    def names_of(self, address: str) -> list[str]:
        """The one that was looked up last comes last."""
        name = self._made_up.get(address)
        return [name] if name else self._real.get(address, [])

    def name_of(self, address: str) -> str:
        """The latest of its names, or else the address itself."""
        return (self.names_of(address) or [address])[-1]

    def take_awaited(self, address: str, port: int | None) -> str | None:
        """The name, if this is the first connection since it was looked up with this port."""
        return self._awaited.pop((address, port), None)
