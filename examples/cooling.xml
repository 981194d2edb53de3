<?xml version="1.0"?>
<!-- An invented cooling system, with two pumps that share their power, and three sensors. -->
<opsa-mef>
  <define-fault-tree name="cooling">
    <define-gate name="no_cooling">
      <or>
        <basic-event name="tank_leak"/>
        <gate name="no_flow"/>
        <gate name="no_start"/>
      </or>
    </define-gate>
    <define-gate name="no_flow">
      <and>
        <gate name="line_a"/>
        <gate name="line_b"/>
      </and>
    </define-gate>
    <define-gate name="line_a">
      <or>
        <basic-event name="pump_a"/>
        <basic-event name="valve_a"/>
        <gate name="no_power"/>
      </or>
    </define-gate>
    <define-gate name="line_b">
      <or>
        <basic-event name="pump_b"/>
        <basic-event name="valve_b"/>
        <gate name="no_power"/>
      </or>
    </define-gate>
    <define-gate name="no_power">
      <and>
        <basic-event name="grid"/>
        <basic-event name="generator"/>
      </and>
    </define-gate>
    <define-gate name="no_start">
      <and>
        <gate name="no_signal"/>
        <basic-event name="operator"/>
      </and>
    </define-gate>
    <define-gate name="no_signal">
      <atleast min="2">
        <basic-event name="sensor_1"/>
        <basic-event name="sensor_2"/>
        <basic-event name="sensor_3"/>
      </atleast>
    </define-gate>
  </define-fault-tree>
  <model-data>
    <define-basic-event name="tank_leak"><float value="0.0001"/></define-basic-event>
    <define-basic-event name="grid"><float value="0.05"/></define-basic-event>
    <define-basic-event name="generator"><float value="0.02"/></define-basic-event>
    <define-basic-event name="pump_a"><float value="0.01"/></define-basic-event>
    <define-basic-event name="pump_b"><float value="0.01"/></define-basic-event>
    <define-basic-event name="valve_a"><float value="0.003"/></define-basic-event>
    <define-basic-event name="valve_b"><float value="0.003"/></define-basic-event>
    <define-basic-event name="sensor_1"><float value="0.02"/></define-basic-event>
    <define-basic-event name="sensor_2"><float value="0.02"/></define-basic-event>
    <define-basic-event name="sensor_3"><float value="0.02"/></define-basic-event>
    <define-basic-event name="operator"><float value="0.1"/></define-basic-event>
  </model-data>
</opsa-mef>
