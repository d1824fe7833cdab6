"""A real broker with TLS, SASL and ACLs. Its plaintext listener is the tests' own way in, as a super user."""

import re
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import trustme
from cryptography.hazmat.primitives import serialization
from kafka import KafkaAdminClient
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from stream_gnb.local.broker import LocalBroker

USER = "risk-model"
PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-on-the-key"

_JAAS = "org.apache.kafka.common.security"


class SecuredBroker(NamedTuple):
    broker: LocalBroker
    files: Path  # ca.pem, other-ca.pem, client.pem and client.key, which KEY_PASSWORD opens

    def grant_documented_acls(self, settings):
        """Allow USER what the table in the manual lists, and nothing more."""
        names = {
            "input": settings.input_topic,
            "label": settings.label_topic,
            "output": settings.output_topic,
            "dead-letter": settings.dead_letter_topic_name,
            "state": settings.state_topic_name,
        }
        page = (Path(__file__).parents[2] / "docs" / "operating.md").read_text()
        rows = re.findall(r"(?m)^\| (Topic|Group|TransactionalId) \| (.+?) \| (.+?) \|", page)
        acls = []
        for kind, which, operations in rows:
            if kind == "Topic":
                resources = [name for role, name in names.items() if name and role in which]
            else:
                resources = [re.search("`(.+)`", which)[1].replace("GROUP", settings.group_id)]
            match = ACLResourcePatternType["PREFIXED" if "prefix" in which else "LITERAL"]
            acls += [
                ACL(
                    f"User:{USER}",
                    "*",
                    ACLOperation[_constant(operation)],
                    ACLPermissionType.ALLOW,
                    ResourcePattern(ResourceType[_constant(kind)], resource, match),
                )
                for resource in resources
                for operation in operations.split(", ")
            ]
        with KafkaAdminClient(bootstrap_servers=self.broker.bootstrap_servers) as admin:
            assert not admin.create_acls(acls)["failed"]


@contextmanager
def secured_broker(files):
    _write_certificates(files)
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": files / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": files / "ca.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^.*CN=([^,]*).*$/$1/",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl_ssl.plain.sasl.jaas.config": (
            f'{_JAAS}.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
        ),
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{_JAAS}.scram.ScramLoginModule required;",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    with LocalBroker(protocols=("SSL", "SASL_SSL"), properties=properties) as broker:
        with KafkaAdminClient(bootstrap_servers=broker.bootstrap_servers) as admin:
            login = UserScramCredentialUpsertion(USER, ScramMechanism.SCRAM_SHA_512, PASSWORD)
            admin.alter_user_scram_credentials([login])
        yield SecuredBroker(broker, files)


def _write_certificates(files):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(files / "ca.pem")
    trustme.CA().cert_pem.write_to_path(files / "other-ca.pem")
    server = authority.issue_cert("127.0.0.1")
    (files / "broker.pem").write_bytes(
        _pkcs8(server, serialization.NoEncryption()) + server.cert_chain_pems[0].bytes()
    )
    client = authority.issue_cert("client.example.com", common_name=USER)
    client.cert_chain_pems[0].write_to_path(files / "client.pem")
    (files / "client.key").write_bytes(
        _pkcs8(client, serialization.BestAvailableEncryption(KEY_PASSWORD.encode()))
    )


def _pkcs8(certificate, encryption):
    key = serialization.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)


def _constant(name):
    """DescribeConfigs becomes DESCRIBE_CONFIGS."""
    return re.sub(r"(?<=.)(?=[A-Z])", "_", name).upper()
