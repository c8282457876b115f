<?xml version="1.0" encoding="UTF-8"?>
<!-- For a CUDA Gadgetron: its own LALM as series 0, with the values of golden_radial_mode2_os_realtime.xml, beside
     kostal_live as series 100. Each further slice needs its own gpuLALMSenseGadget. -->
<configuration>
  <version>2</version>
  <readers>
    <reader><dll>gadgetron_core_readers</dll><classname>AcquisitionReader</classname></reader>
    <reader><dll>gadgetron_core_readers</dll><classname>WaveformReader</classname></reader>
  </readers>
  <writers>
    <writer><dll>gadgetron_core_writers</dll><classname>ImageWriter</classname></writer>
  </writers>
  <stream>
    <gadget><dll>gadgetron_mricore</dll><classname>NoiseAdjustGadget</classname></gadget>
    <parallel>
      <branch><dll>gadgetron_core_parallel</dll><classname>AcquisitionFanout</classname></branch>
      <stream key="stock">
        <gadget>
          <dll>gadgetron_mricore</dll>
          <classname>PCACoilGadget</classname>
        </gadget>
        <gadget>
          <dll>gadgetron_mricore</dll>
          <classname>CoilReductionGadget</classname>
          <property name="coils_out" value="8"/>
        </gadget>
        <gadget>
          <dll>gadgetron_gpuradial</dll>
          <classname>gpuRadialSensePrepGadget</classname>
          <property name="mode" value="2"/>
          <property name="profiles_per_frame" value="16"/>
          <property name="rotations_per_reconstruction" value="4"/>
          <property name="buffer_frames_per_rotation" value="16"/>
          <property name="buffer_length_in_rotations" value="1"/>
          <property name="reconstruction_os_factor_x" value="1.5"/>
          <property name="reconstruction_os_factor_y" value="1.5"/>
        </gadget>
        <gadget>
          <dll>gadgetron_gpuparallelmri</dll>
          <classname>gpuLALMSenseGadget</classname>
          <property name="sliceno" value="0"/>
          <property name="number_of_iterations" value="20"/>
          <property name="oversampling_factor" value="1.25"/>
          <property name="coils_per_subset" value="2"/>
          <property name="lambda" value="10"/>
          <property name="damping" value="0.001"/>
          <property name="huber_value" value="1"/>
        </gadget>
        <gadget>
          <dll>gadgetron_mricore</dll>
          <classname>ExtractGadget</classname>
        </gadget>
      </stream>
      <stream key="kostal">
        <external>
          <execute type="python" name="kostal.streams.node" target="run"/>
          <configuration>
            <property name="format" value="1"/>
            <gadget>
              <classname>Branch</classname>
              <property name="series" value="100"/>
              <property name="label" value="kostal_live"/>
            </gadget>
            <include>kostal_live</include>
            <gadget><classname>Branch</classname></gadget>
            <gadget><classname>StockAngles</classname><property name="mode" value="2"/></gadget>
          </configuration>
        </external>
      </stream>
      <merge><dll>gadgetron_core_parallel</dll><classname>UnorderedMerge</classname></merge>
    </parallel>
    <gadget><dll>gadgetron_mricore</dll><classname>ImageFinishGadget</classname></gadget>
  </stream>
</configuration>
