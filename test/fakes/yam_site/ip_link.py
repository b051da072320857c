"""Prints the stand-in interfaces as `ip -json -details link show` does."""

import json

from yam_bench import folder, open_arm

links = [{"ifname": "lo", "link_type": "loopback", "flags": ["LOOPBACK", "UP"]}]
for path in folder().iterdir():
    arm = open_arm(path)
    details = {"state": "ERROR-ACTIVE" if arm.up else "STOPPED", "bittiming": {"bitrate": int(arm.bitrate)}}
    flags = ["NOARP", "UP"] if arm.up else ["NOARP"]
    links.append(
        {"ifname": path.name, "link_type": "can", "flags": flags, "linkinfo": {"info_data": details}}
    )
print(json.dumps(links))
