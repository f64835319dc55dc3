<!-- Both ends of going back, with the default virtual topics unless a test turns them off. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="localhost" dataDirectory="{{data}}"
          useJmx="false" schedulerSupport="{{scheduler}}" useVirtualTopics="{{virtual}}">
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="ranked" prioritizedMessages="true"/>
          <policyEntry queue="narrow" memoryLimit="300kb"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <systemUsage>
      <systemUsage>
        <memoryUsage><memoryUsage limit="{{memory}}"/></memoryUsage>
      </systemUsage>
    </systemUsage>
  </broker>
</beans>
