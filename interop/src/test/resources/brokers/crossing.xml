<!-- Policies whose patterns cross. Each is known by its prefetch, or by its delay. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="crossing" dataDirectory="{{data}}"
          useJmx="false" schedulerSupport="true">
    <destinationPolicy>
      <policyMap>
        <defaultEntry><policyEntry queuePrefetch="1" topicPrefetch="9"/></defaultEntry>
        <policyEntries>
          <policyEntry queue="shop.>" queuePrefetch="2"/>
          <policyEntry queue="*.payments.>" queuePrefetch="3"/>
          <policyEntry queue="shop.payments.exact" queuePrefetch="4"/>
          <policyEntry queue="zoo.z,shop.late" queuePrefetch="5"/>
          <policyEntry queue="bar.b,shop.early" queuePrefetch="6"/>
          <policyEntry queue="middle.>.x" queuePrefetch="7"/>
          <policyEntry queue="both" topic="both" queuePrefetch="8"/>
          <policyEntry queue="ranked.>" prioritizedMessages="true"/>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <plugins>
      <redeliveryPlugin>
        <redeliveryPolicyMap>
          <redeliveryPolicyMap>
            <redeliveryPolicyEntries>
              <redeliveryPolicy queue="retried.>" initialRedeliveryDelay="1001"/>
              <redeliveryPolicy queue="*.cards.>" initialRedeliveryDelay="1002"/>
            </redeliveryPolicyEntries>
          </redeliveryPolicyMap>
        </redeliveryPolicyMap>
      </redeliveryPlugin>
    </plugins>
  </broker>
</beans>
