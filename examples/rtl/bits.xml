<RTL_SPEC>
  <FUNCTION name="crc32" module="crc32_word">
    <ATTRIBUTES>
      <IS_STALL_FREE value="yes"/>
      <IS_FIXED_LATENCY value="yes"/>
      <EXPECTED_LATENCY value="2"/>
    </ATTRIBUTES>
    <INTERFACE>
      <AVALON port="clock" type="clock"/>
      <INPUT port="crc" width="32"/>
      <INPUT port="word" width="32"/>
      <OUTPUT port="next" width="32"/>
    </INTERFACE>
    <C_MODEL><FILE name="bits_model.h"/></C_MODEL>
    <REQUIREMENTS><FILE name="bits.v"/></REQUIREMENTS>
  </FUNCTION>
  <FUNCTION name="gcd" module="gcd_unit">
    <ATTRIBUTES>
      <IS_STALL_FREE value="no"/>
      <IS_FIXED_LATENCY value="no"/>
      <EXPECTED_LATENCY value="8"/>
      <CAPACITY value="1"/>
    </ATTRIBUTES>
    <INTERFACE>
      <AVALON port="clock" type="clock"/>
      <AVALON port="resetn" type="resetn"/>
      <AVALON port="ivalid" type="ivalid"/>
      <AVALON port="oready" type="oready"/>
      <AVALON port="ovalid" type="ovalid"/>
      <AVALON port="iready" type="iready"/>
      <INPUT port="a" width="8"/>
      <INPUT port="b" width="8"/>
      <OUTPUT port="x" width="8"/>
    </INTERFACE>
    <C_MODEL><FILE name="bits_model.h"/></C_MODEL>
    <REQUIREMENTS><FILE name="bits.v"/></REQUIREMENTS>
  </FUNCTION>
</RTL_SPEC>
