"""A team's encrypting codec. It binds each payload to its workflow, so a reader must supply the right context."""

import os

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec, WithSerializationContext

ENCODING = b"binary/encrypted"


class Encryption(PayloadCodec, WithSerializationContext):
    def __init__(self, workflow_id=""):
        self.cipher, self.associated_data = AESGCM(bytes.fromhex(os.environ["PAYLOAD_KEY"])), workflow_id.encode()

    def with_context(self, context):
        return Encryption(context.workflow_id)

    async def encode(self, payloads):
        return [Payload(metadata={"encoding": ENCODING}, data=self._encrypt(payload)) for payload in payloads]

    async def decode(self, payloads):
        return [self._decrypt(item.data) if item.metadata.get("encoding") == ENCODING else item for item in payloads]

    def _encrypt(self, payload):
        nonce = os.urandom(12)
        return nonce + self.cipher.encrypt(nonce, payload.SerializeToString(), self.associated_data)

    def _decrypt(self, data):
        return Payload.FromString(self.cipher.decrypt(data[:12], data[12:], self.associated_data))
