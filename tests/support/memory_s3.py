"""An in-memory replacement for `S3Client`, and settings that name no real server."""

from datetime import UTC, datetime
from types import SimpleNamespace

from watershed.cluster.settings import Settings


def make_settings(**overrides):
    """Return `Settings` with static S3 keys and the field values in `overrides`."""
    defaults = {
        "kafka_servers": "unused",
        "kafka_protocol": "PLAINTEXT",
        "s3_url": "https://unused",
        "s3_access_key": "access",
        "s3_secret_key": "secret",
    }
    return Settings(**(defaults | overrides))


class MemoryS3Client:
    """Stores objects in the dictionary `objects`, by key."""

    def __init__(self):
        self.objects = {}
        self._digests = {}
        self._write_times = {}

    def read_object(self, key):
        return self.objects.get(key)

    def write_object(self, key, data):
        self._write_times[key] = datetime.now(UTC)
        self.objects[key] = data

    def create_if_absent(self, key, data):
        if key in self.objects:
            return False
        self.objects[key] = data
        return True

    def upload_file(self, key, source_path, digest):
        self._digests[key] = digest
        self.write_object(key, source_path.read_bytes())

    def download_file(self, key, destination_path):
        if key not in self.objects:
            return None
        destination_path.write_bytes(self.objects[key])
        return self._digests.get(key, "")

    def get_size(self, key):
        return len(self.objects[key]) if key in self.objects else None

    def delete_object(self, key):
        self.objects.pop(key, None)

    def list_objects(self, prefix):
        return [
            SimpleNamespace(object_name=key, size=len(data), last_modified=self._write_times.get(key))
            for key, data in self.objects.copy().items()
            if key.startswith(prefix)
        ]
