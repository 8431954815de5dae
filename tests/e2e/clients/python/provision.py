"""The current Python SDK onboards a customer with an organisation's key."""

import os
from datetime import UTC, datetime, timedelta

from langfuse import Langfuse

import scenario


def provision() -> str:
    api = Langfuse().api
    project = api.projects.create(name="Café", retention=0, metadata=scenario.METADATA)
    scenario.expect((project.name, project.retention_days), ("Café", None))
    renamed = api.projects.update(project.id, name="Bistro", retention=30)
    scenario.expect((renamed.metadata, renamed.retention_days), (scenario.METADATA, 30))
    [listed] = api.organizations.get_organization_projects().projects
    scenario.expect((listed.id, listed.name), (project.id, "Bistro"))

    expiry = datetime.now(UTC).replace(microsecond=0) + timedelta(days=1)
    key = api.projects.create_api_key(project.id, name="web", expires_at=expiry)
    customer = Langfuse(public_key=key.public_key, secret_key=key.secret_key)
    scenario.expect(customer.auth_check(), True)
    [used] = api.projects.get_api_keys(project.id).api_keys
    scenario.expect((used.id, used.note, used.expires_at), (key.id, "web", expiry))
    scenario.expect(used.last_used_at is not None, True)
    [own] = api.organizations.get_organization_api_keys().api_keys
    scenario.expect(own.public_key, os.environ["LANGFUSE_PUBLIC_KEY"])

    scenario.expect(api.projects.delete_api_key(project.id, key.id).success, True)
    scenario.expect(api.projects.get_api_keys(project.id).api_keys, [])
    scenario.expect(api.projects.delete(project.id).success, True)
    return str(project.id)


scenario.run(provision)
