<?xml version="1.0" encoding="UTF-8"?>
<!-- For the network option: shared memory, and UDP on every interface. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>shared_memory</transport_id>
        <type>SHM</type>
        <maxMessageSize>2097152</maxMessageSize>
        <segment_size>33554432</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>udp</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="kemo" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>shared_memory</transport_id>
          <transport_id>udp</transport_id>
        </userTransports>
        <!-- Each process has a data port of its own: see kemo_ros/nodes/environment.py. -->
        <port><offsetd3>${KEMO_PORT_OFFSET}</offsetd3></port>
      </rtps>
    </participant>
  </profiles>
</dds>
