# See docs/deployment.md.
x-common: &common
  image: kemo_ros:cpu
  build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
  # Your own ids, so that recordings are yours and ROS tools outside can share its memory.
  user: ${KEMO_USER:-1000:1000}
  # CAN interfaces exist only in the host's network. ROS traffic still keeps to loopback.
  network_mode: host
  ipc: host
  init: true
  stdin_open: true
  tty: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-robot: &robot
  <<: *common
  environment: {HOME: /data}
  volumes:
    - ${KEMO_DATA:?name the folder for robot files, datasets and models}:/data
    - /dev:/dev  # for udev's links, and for what is plugged in later
    - /run/udev:/run/udev:ro
  # USB serial adapters, CDC serial, cameras, and raw USB for RealSense. No other device can be opened.
  device_cgroup_rules: ["c 188:* rw", "c 166:* rw", "c 81:* rw", "c 189:* rw"]
  group_add: [dialout, video, plugdev]
  ulimits: {rtprio: 50}
  stop_signal: SIGINT
  stop_grace_period: 45s  # long enough to park

services:
  robot: *robot

  gpu:
    <<: *robot
    profiles: [gpu]
    image: kemo_ros:gpu
    build: {context: .., dockerfile: docker/Dockerfile, target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  monitor:
    <<: *common
    profiles: [monitor]
    command: [rqt, --standalone, kemo_ros]
    environment: {HOME: /tmp, DISPLAY: "${DISPLAY:-:0}"}
    volumes: ["/tmp/.X11-unix:/tmp/.X11-unix:ro"]
