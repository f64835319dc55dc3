<!-- Less usual policies, and a broker whose attributes each test gives. -->
<beans xmlns="http://www.springframework.org/schema/beans">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="settings" dataDirectory="{{data}}"
          useJmx="false" schedulerSupport="true" {{broker}}>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="gathered.>" consumersBeforeDispatchStarts="2" timeBeforeDispatchStarts="60000"/>
          <policyEntry queue="impatient.>" consumersBeforeDispatchStarts="2"/>
          <policyEntry queue="delayed.>" timeBeforeDispatchStarts="1500"/>
          <policyEntry queue="few.>" maxDestinations="2"/>
          <policyEntry queue="few.free"/>
          <policyEntry queue="*.crossed" maxDestinations="1"/>
          <policyEntry queue="fixed.>" usePrefetchExtension="false"/>
          <policyEntry topic="fixed.>" usePrefetchExtension="false"/>
          <policyEntry tempQueue="true" allowTempDestinationStealing="true"/>
          <policyEntry queue="idle.>">
            <slowConsumerStrategy>
              <abortSlowAckConsumerStrategy ignoreIdleConsumers="false" maxTimeSinceLastAck="500" checkPeriod="250"
                                            maxSlowDuration="250"/>
            </slowConsumerStrategy>
          </policyEntry>
          <policyEntry queue="stamped.>">
            <messageInterceptorStrategy>
              <headerMessageInterceptorStrategy forceDeliveryMode="true" forceExpiration="true"
                                                zeroExpirationOverride="600000" expirationCeiling="900000"/>
            </messageInterceptorStrategy>
          </policyEntry>
          <policyEntry topic="unaudited.>">
            <deadLetterStrategy><individualDeadLetterStrategy enableAudit="false"/></deadLetterStrategy>
          </policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <transportConnectors>
      <transportConnector name="openwire" uri="tcp://127.0.0.1:{{port.openwire}}"/>
    </transportConnectors>
    <persistenceAdapter>
      <kahaDB directory="{{data}}" {{store}}/>
    </persistenceAdapter>
    <plugins>{{plugins}}</plugins>
  </broker>
</beans>
