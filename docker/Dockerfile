# From the repository's root: docker build -f docker/Dockerfile --target cpu .
FROM ros:jazzy-ros-base AS libraries
SHELL ["/bin/bash", "-o", "pipefail", "-c"]
WORKDIR /opt/kemo
COPY package.xml src/kemo_ros/
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends iproute2 libusb-1.0-0 python3-venv \
    && rosdep update --rosdistro jazzy \
    && rosdep install --from-paths src --ignore-src -y \
    && rm -rf /var/lib/apt/lists/*
COPY requirements src/kemo_ros/requirements
ENV PIP_CONSTRAINT=/opt/kemo/src/kemo_ros/requirements/lock.txt
RUN python3 -m venv --system-site-packages venv \
    && venv/bin/pip install --no-cache-dir \
        -r src/kemo_ros/requirements/colcon.txt -r src/kemo_ros/requirements/hardware.txt

FROM libraries AS built
COPY . src/kemo_ros
# hadolint ignore=SC1091
RUN . /opt/ros/jazzy/setup.bash \
    && colcon build --packages-select kemo_ros \
        --cmake-args -DCMAKE_BUILD_TYPE=Release -DPython3_EXECUTABLE=/opt/kemo/venv/bin/python

FROM libraries AS runtime
COPY docker/entrypoint.sh /opt/kemo/
WORKDIR /data
ENTRYPOINT ["/opt/kemo/entrypoint.sh"]
CMD ["kemo", "rollout"]

FROM runtime AS gpu
RUN /opt/kemo/venv/bin/pip install --no-cache-dir -r /opt/kemo/src/kemo_ros/requirements/gpu.txt
COPY --from=built /opt/kemo/install /opt/kemo/install
USER 1000:1000

FROM runtime AS cpu
COPY --from=built /opt/kemo/install /opt/kemo/install
USER 1000:1000
