"""Serves moto on a free loopback port, which it prints, until its stdin closes."""

import json
import logging
import os
import sys
import tempfile


def image(number, release, architecture, date, owner="099720109477"):
    return {
        "ami_id": f"ami-{number:017x}",
        "name": f"ubuntu/images/hvm-ssd-gp3/ubuntu-{release}-{architecture}-server-{date.replace('-', '')}",
        "creation_date": f"{date}T00:00:00.000Z",
        "owner_id": owner,
        "architecture": "x86_64" if architecture == "amd64" else architecture,
        "description": "Ubuntu",
        "public": True,
        "state": "available",
        "root_device_name": "/dev/sda1",
        "root_device_type": "ebs",
    }


images = [
    image(1, "resolute-26.04", "amd64", "2026-05-01"),
    image(2, "resolute-26.04", "amd64", "2026-09-01"),
    image(3, "resolute-26.04", "amd64", "2026-07-01"),
    image(4, "resolute-26.04", "amd64", "2026-12-01", owner="111122223333"),
    image(5, "resolute-26.04", "arm64", "2026-09-01"),
    image(6, "noble-24.04", "amd64", "2026-09-01"),
    image(7, "noble-24.04", "arm64", "2026-09-01"),
]
with tempfile.NamedTemporaryFile("w") as file:
    json.dump(images, file)
    file.flush()
    os.environ["MOTO_AMIS_PATH"] = file.name
    from moto.ec2.models import amis  # reads that file

# Each account parses the same dates in place, which only the first could otherwise do.
amis.parse_timestamp = lambda date, parse=amis.parse_timestamp: parse(str(date))

from moto.server import ThreadedMotoServer

logging.getLogger("werkzeug").setLevel(logging.ERROR)
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
os._exit(0)
