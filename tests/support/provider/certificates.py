"""A throwaway certificate authority, and a server context that is valid for any host name."""

import ssl

import trustme


class Authority:
    def __init__(self, folder):
        self._ca = trustme.CA()
        self._contexts = {}
        self.file = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.file)
        self.server_context = self._context_for("localhost", "127.0.0.1", "::1")
        self.server_context.sni_callback = self._become

    def _context_for(self, *names):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # websockets' sync client may lose its request if it reads a ticket while it writes.
        context.num_tickets = 0
        self._ca.issue_cert(*names).configure_cert(context)
        return context

    def _become(self, connection, name, _context):
        # Issuing on demand needs no list of every provider's regions and tenants.
        if name:
            if name not in self._contexts:
                self._contexts[name] = self._context_for(name)
            connection.context = self._contexts[name]
