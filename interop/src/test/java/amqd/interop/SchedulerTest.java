package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static amqd.interop.harness.Wait.eventually;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Draft;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.Wait;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.Session;
import java.time.LocalDateTime;
import java.time.ZoneId;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.activemq.command.ActiveMQMessage;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.ActiveMQTextMessage;
import org.apache.activemq.command.ActiveMQTopic;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Delayed and repeated messages; {@link RestartTest} has them across a restart. */
class SchedulerTest extends JmsTest {
    private static final String DELAY = "AMQ_SCHEDULED_DELAY";
    private static final String PERIOD = "AMQ_SCHEDULED_PERIOD";
    private static final String REPEAT = "AMQ_SCHEDULED_REPEAT";
    private static final String CRON = "AMQ_SCHEDULED_CRON";
    private static final String JOB_ID = "scheduledJobId";
    private static final ActiveMQTopic MANAGEMENT = new ActiveMQTopic("ActiveMQ.Scheduler.Management");
    private static final long DAY_MILLIS = 86_400_000;

    private ActiveMQQueue queue;
    private Client ann;

    @BeforeEach
    void connectClient() throws JMSException {
        queue = queue();
        ann = connect();
    }

    @Test
    @Tag("core")
    void delayedMessageIsNeverEarly() throws Exception {
        Inbox inbox = ann.consume(queue);
        long start = System.currentTimeMillis();
        Message sent = ann.send(queue, text("m").with(DELAY, 1000L).with("n", 7).priority(8).correlationId("c"));

        Message fired = inbox.expect("m");
        assertThat(System.currentTimeMillis() - start).isGreaterThanOrEqualTo(1000);
        assertThat(fired.getJMSMessageID()).isEqualTo(sent.getJMSMessageID());
        assertThat(fired.getStringProperty(JOB_ID)).isNotBlank();
        assertThat(fired.getObjectProperty("n")).isEqualTo(7);
        assertThat(fired.getJMSPriority()).isEqualTo(8);
        assertThat(fired.getJMSCorrelationID()).isEqualTo("c");
        assertThat(fired.propertyExists(DELAY)).isFalse();
        inbox.expectNothing();
    }

    @Test
    void waitingJobIsNotInItsQueue() throws Exception {
        ann.send(queue, text("later").with(DELAY, DAY_MILLIS));
        ann.send(queue, "now");

        assertThat(ann.browse(queue)).containsExactly("now");
        ann.consume(queue).expectOnly("now");
    }

    @Test
    void delayMayBeTextAndMayApplyToATopic() throws Exception {
        var topic = topic();
        Inbox inbox = ann.consume(topic);
        long start = System.currentTimeMillis();
        ann.send(topic, text("m").nonPersistent().with(DELAY, "700"));

        assertThat(inbox.expect("m").getJMSDeliveryMode()).isEqualTo(DeliveryMode.NON_PERSISTENT);
        assertThat(System.currentTimeMillis() - start).isGreaterThanOrEqualTo(700);
    }

    @Test
    void repeatsComeAPeriodApartWithIdsOfTheirOwn() throws Exception {
        Inbox inbox = ann.consume(queue);
        long start = System.currentTimeMillis();
        ann.send(queue, text("m").with(DELAY, 500L).with(PERIOD, 500L).with(REPEAT, 2));

        var messageIds = new HashSet<String>();
        var jobIds = new HashSet<String>();
        for (int i = 1; i <= 3; i++) {
            Message fired = inbox.expect("m");
            assertThat(System.currentTimeMillis() - start).isGreaterThanOrEqualTo(i * 500L);
            messageIds.add(fired.getJMSMessageID());
            jobIds.add(fired.getStringProperty(JOB_ID));
        }
        assertThat(messageIds).hasSize(3);
        assertThat(jobIds).hasSize(1);
        letPass(1000);
        inbox.expectNothing();
        assertThat(jobs()).isEmpty();
    }

    @Test
    void timeToLiveStartsWhenTheJobFires() throws Exception {
        long start = System.currentTimeMillis();
        ann.send(queue, text("m").with(DELAY, 1000L).ttl(DAY_MILLIS));

        assertThat(ann.consume(queue).expect("m").getJMSExpiration()).isGreaterThanOrEqualTo(start + 1000 + DAY_MILLIS);
    }

    @Test
    @Tag("long") // it waits for the next full minute
    void cronJobFiresOnTheMinuteAndStays() throws Exception {
        Inbox inbox = ann.consume(queue);
        long nextMinute = (System.currentTimeMillis() / 60_000 + 1) * 60_000;
        ann.send(queue, text("m").with(CRON, "* * * * *"));

        assertThat(inbox.consumer.receive(60_000 + Wait.PATIENCE.toMillis())).isNotNull();
        assertThat(System.currentTimeMillis()).isGreaterThanOrEqualTo(nextMinute);
        eventually(() -> assertThat(jobs()).hasSize(1));
        remove(jobs().get(0));
    }

    @Test
    void cronJobWaitsForItsTime() throws Exception {
        LocalDateTime due = LocalDateTime.now().plusDays(3).withHour(12).withMinute(30).withSecond(0);
        long millis = due.atZone(ZoneId.systemDefault()).toInstant().toEpochMilli();
        ann.send(queue, text("m").with(CRON, "30 12 %d * *".formatted(due.getDayOfMonth())));

        assertThat(jobs(between(millis - 2000, millis + 2000))).map(Inbox::textOf).containsExactly("m");
    }

    @ParameterizedTest
    @ValueSource(strings = {"0 3 */7 * *", "0 3 15 */3 *", "0 3 15 */6 *", "0 1-23/4 9 * *", "0 3 13 * 5", "0 3 1-7 * 1"})
    @NeedsClient(since = "5.4", because = "it has no CronParser")
    void cronJobIsDueWhenTheClientsParserSays(String entry) throws Exception {
        ann.send(queue, text("m").with(CRON, entry));
        long due = (long) Class.forName("org.apache.activemq.broker.scheduler.CronParser")
                .getMethod("getNextScheduledTime", String.class, long.class)
                .invoke(null, entry, System.currentTimeMillis());

        assertThat(jobs(between(due - 2000, due + 2000))).map(Inbox::textOf).containsExactly("m");
    }

    @Test
    void anEndTimeOfZeroMatchesNoJob() throws Exception {
        ann.send(queue, text("kept").with(DELAY, DAY_MILLIS));

        assertThat(jobs(between(0, 0))).isEmpty();
        ann.send(MANAGEMENT, between(0, 0).apply(action("REMOVEALL")));
        assertThat(jobs()).map(Inbox::textOf).containsExactly("kept");
    }

    @Test
    void removalByIdIgnoresTheTimes() throws Exception {
        ann.send(queue, text("m").with(DELAY, DAY_MILLIS));

        ann.send(MANAGEMENT, between(1, 2).apply(action("REMOVE").with(JOB_ID, jobs().get(0).getStringProperty(JOB_ID))));
        assertThat(jobs()).isEmpty();
    }

    @Test
    void jobsAreTransactional() throws Exception {
        Client bob = connect(Session.SESSION_TRANSACTED);
        bob.send(queue, text("dropped").with(DELAY, 1L));
        bob.session.rollback();
        bob.send(queue, text("kept").with(DELAY, 1L));
        bob.sync();
        Inbox inbox = ann.consume(queue);
        letPass(700);
        inbox.expectNothing();

        bob.session.commit();
        inbox.expectOnly("kept");
    }

    @Test
    void jobsAreBrowsedAndRemovedById() throws Exception {
        ann.send(queue, text("removed").with(DELAY, DAY_MILLIS));
        ann.send(queue, text("kept").with(DELAY, 2 * DAY_MILLIS));

        List<ActiveMQMessage> jobs = jobs();
        assertThat(jobs).map(Inbox::textOf).containsExactly("removed", "kept");
        assertThat(jobs.get(0).getLongProperty(DELAY)).isEqualTo(DAY_MILLIS);
        remove(jobs.get(0));
        assertThat(jobs()).map(Inbox::textOf).containsExactly("kept");
    }

    @Test
    void jobsAreBrowsedAndRemovedByTime() throws Exception {
        // No other test schedules this far ahead.
        long now = System.currentTimeMillis();
        for (long days : new long[] {100, 200, 300}) {
            ann.send(queue, text(days + " days").with(DELAY, days * DAY_MILLIS));
        }
        UnaryOperator<Draft> middle = between(now + 150 * DAY_MILLIS, now + 250 * DAY_MILLIS);

        assertThat(jobs(middle)).map(Inbox::textOf).containsExactly("200 days");
        ann.send(MANAGEMENT, middle.apply(action("REMOVEALL")));
        assertThat(jobs()).map(Inbox::textOf).containsExactly("100 days", "300 days");
    }

    @Test
    void endlessJobStopsWhenItIsRemoved() throws Exception {
        Inbox inbox = ann.consume(queue);
        sendUnvetted(REPEAT, "-1");

        remove(inbox.expect("m", "m"));
        assertThat(jobs()).isEmpty();
    }

    @Test
    @Differs("Classic delivers at once a message that already has a scheduledJobId")
    void firedMessageMayBeDelayedAgain() throws Exception {
        ann.send(queue, text("m").with(JOB_ID, "ID:earlier-1:1:1:1").with(DELAY, DAY_MILLIS));

        ann.consume(queue).expectNothing();
        assertThat(jobs()).hasSize(1);
    }

    @ParameterizedTest
    @CsvSource({CRON + ", every day", CRON + ", 0 0 31 2 *", DELAY + ", -5", DELAY + ", 9223372036854775807",
        DELAY + ", soon", PERIOD + ", -5", REPEAT + ", -2", REPEAT + ", 1000000"})
    @Differs("Classic accepts negative and absurd numbers, and a date that never comes")
    void badScheduleFailsTheSendWithItsCause(String property, String value) throws Exception {
        assertThatThrownBy(() -> sendUnvetted(property, value))
                .isInstanceOf(JMSException.class)
                .hasMessageContainingAll(property, value);
        assertThat(jobs()).isEmpty();
    }

    private static Draft action(String name) {
        return text("").with("AMQ_SCHEDULER_ACTION", name);
    }

    private static UnaryOperator<Draft> between(long start, long end) {
        return request -> request.with("ACTION_START_TIME", String.valueOf(start)).with("ACTION_END_TIME", String.valueOf(end));
    }

    /** The Java client vets these properties itself, and others do not. */
    private void sendUnvetted(String property, String value) throws Exception {
        ActiveMQTextMessage message = Commands.message(ann, queue, "m");
        message.setProperty(PERIOD, 500L);
        message.setProperty(property, value);
        ann.connection.syncSendPacket(message);
    }

    private void remove(Message job) throws JMSException {
        ann.send(MANAGEMENT, action("REMOVE").with(JOB_ID, job.getStringProperty(JOB_ID)));
    }

    private List<ActiveMQMessage> jobs() throws JMSException {
        return jobs(UnaryOperator.identity());
    }

    /** The jobs for this test's queue. */
    private List<ActiveMQMessage> jobs(UnaryOperator<Draft> narrow) throws JMSException {
        Destination replies = ann.session.createTemporaryQueue();
        Inbox inbox = ann.consume(replies);
        ann.send(MANAGEMENT, narrow.apply(action("BROWSE").replyTo(replies)));
        ann.awaitNewsOf(replies).send(replies, text("end").nonPersistent());
        var jobs = new ArrayList<ActiveMQMessage>();
        for (ActiveMQMessage job = inbox.next(); job.propertyExists(JOB_ID); job = inbox.next()) {
            if (queue.equals(job.getOriginalDestination())) {
                jobs.add(job);
            }
        }
        return jobs;
    }
}
