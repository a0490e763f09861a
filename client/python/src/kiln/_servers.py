"""The servers behind a list of addresses, as their names come to stand for other ones."""

from __future__ import annotations

import math
import random
import threading
import time
from collections.abc import Sequence

from kiln._addresses import Address, parse_ip
from kiln._endpoint import End, Endpoint, Setback
from kiln._settings import Settings

# How long a call waits for newer addresses when it has some already. A healthy resolver is faster.
_REFRESH_PATIENCE = 0.1


class _Replicas:
    """What one address stands for. While a look-up is slow or fails, it keeps the servers that it had."""

    def __init__(self, address: Address, settings: Settings) -> None:
        self.address, self.settings = address, settings
        self.is_name = not address.socket and not parse_ip(address.host)
        #: In the order that the system prefers. It is replaced, and never changed.
        self.by_ip: dict[str, Endpoint] = {}
        self.problem = "the look-up has not been answered"
        self.asked_at = self.awaited_until = -math.inf
        self.look_up: threading.Thread | None = None
        if not self.is_name:
            self._take_in([address.host])

    def refresh(self, stale_before: float, has_others: bool) -> None:
        if not self.is_name or self.asked_at > stale_before or (self.look_up and self.look_up.is_alive()):
            return
        is_needed = not self.look_up or not has_others
        self.asked_at = time.monotonic()
        self.awaited_until = self.asked_at + (self.settings.connect_timeout if is_needed else _REFRESH_PATIENCE)
        # The system's resolver has no deadline and cannot be interrupted, so it gets a thread that can be left behind.
        look_up = threading.Thread(target=self._ask, name="kiln-look-up", daemon=True)
        look_up.start()
        self.look_up = look_up

    def wait(self, deadline: float) -> None:
        if self.look_up:
            left = min(self.awaited_until, deadline) - time.monotonic()
            self.look_up.join(min(max(left, 0), threading.TIMEOUT_MAX))

    def _ask(self) -> None:
        try:
            self._take_in(self.settings.look_up(self.address.host))
            self.problem = "it has no address"
        except (OSError, UnicodeError) as error:
            self.problem = str(error)

    def _take_in(self, ips: Sequence[str]) -> None:
        if ips:
            self.by_ip = {ip: self.by_ip.get(ip) or Endpoint(self.address, ip, self.settings) for ip in ips}


class ServerList:
    """Thread-safe."""

    def __init__(self, addresses: Sequence[Address], settings: Settings) -> None:
        self._all = [_Replicas(address, settings) for address in addresses]
        self._lock = threading.Lock()

    def find(self, stale_before: float, deadline: float) -> tuple[list[Endpoint], list[Setback]]:
        """The servers in a random order, and why an address has none. A name's addresses of the IP version that the
        system does not prefer come last, since they are most likely the same servers again."""
        with self._lock:
            has_some = any(replicas.by_ip for replicas in self._all)
            for replicas in self._all:
                replicas.refresh(stale_before, has_some)
        ranked: list[tuple[bool, Endpoint]] = []
        missing = []
        for replicas in self._all:
            replicas.wait(deadline)
            by_ip = replicas.by_ip
            ranked += [((":" in ip) != (":" in next(iter(by_ip))), endpoint) for ip, endpoint in by_ip.items()]
            if not by_ip:
                missing.append(Setback(End.UNREACHABLE, f"cannot find {replicas.address.text}: {replicas.problem}"))
        # Programs that all seed `random` alike must still spread, and must not have their sequence disturbed.
        random.SystemRandom().shuffle(ranked)
        return [endpoint for _, endpoint in sorted(ranked, key=lambda pair: pair[0])], missing

    def disconnect(self) -> None:
        for replicas in self._all:
            for endpoint in replicas.by_ip.values():
                endpoint.disconnect()
