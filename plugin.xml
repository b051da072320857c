<library path=".">
  <class name="Monitor" type="kemo_ros.monitor.plugin.MonitorPlugin" base_class_type="rqt_gui_py::Plugin">
    <description>Cameras, events, the memory bank, health and controls of a kemo_ros graph.</description>
    <qtgui>
      <group>
        <label>Robot Tools</label>
        <icon type="theme">folder</icon>
      </group>
      <label>KEMO Monitor</label>
      <icon type="theme">utilities-system-monitor</icon>
      <statustip>Watch and control a kemo_ros graph.</statustip>
    </qtgui>
  </class>
</library>
