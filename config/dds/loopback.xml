<?xml version="1.0" encoding="UTF-8"?>
<!-- The default: shared memory, and UDP on 127.0.0.1 alone. No multicast. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>shared_memory</transport_id>
        <type>SHM</type>
        <!-- The default segment is smaller than one VGA image. -->
        <maxMessageSize>2097152</maxMessageSize>
        <segment_size>33554432</segment_size>
      </transport_descriptor>
      <transport_descriptor>
        <transport_id>loopback</transport_id>
        <type>UDPv4</type>
        <maxInitialPeersRange>48</maxInitialPeersRange>
        <interfaceWhiteList>
          <address>127.0.0.1</address>
        </interfaceWhiteList>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="kemo" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>shared_memory</transport_id>
          <transport_id>loopback</transport_id>
        </userTransports>
        <!-- Each process has a data port of its own: see kemo_ros/nodes/environment.py. -->
        <port><offsetd3>${KEMO_PORT_OFFSET}</offsetd3></port>
        <builtin>
          <!-- Naming a unicast locator leaves the multicast one out. -->
          <metatrafficUnicastLocatorList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </metatrafficUnicastLocatorList>
          <initialPeersList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </initialPeersList>
          <discovery_config>
            <!-- Tools with default settings find us only when we announce ourselves. -->
            <leaseAnnouncement><sec>1</sec></leaseAnnouncement>
          </discovery_config>
        </builtin>
      </rtps>
    </participant>
    <data_writer profile_name="kemo_writer" is_default_profile="true">
      <times>
        <!-- A lost reliable message is resent after this, instead of the default 3 s. -->
        <heartbeatPeriod><sec>0</sec><nanosec>100000000</nanosec></heartbeatPeriod>
      </times>
    </data_writer>
  </profiles>
</dds>
