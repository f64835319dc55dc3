package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import amqd.interop.harness.OwnBroker;
import amqd.interop.harness.Relay;
import amqd.interop.harness.Wait;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TransactionRolledBackException;
import java.io.IOException;
import java.util.concurrent.Callable;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.ActiveMQXAConnectionFactory;
import org.apache.activemq.command.ActiveMQQueue;
import org.apache.activemq.command.FlushCommand;
import org.apache.activemq.command.MessageAck;
import org.apache.activemq.command.TransactionInfo;
import org.apache.activemq.transport.Transport;
import org.apache.activemq.transport.TransportFilter;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** A failover: client loses its socket as it ends a transaction, after its own check that it still has its messages. */
@OwnBroker("shared")
@NeedsClient(since = "5.11", because = "it replays and checks a transaction in other ways")
class LostAckTest extends JmsTest {
    private static final String COMMITS = "Classic commits the output, and keeps the input";

    enum Loss { ACK_ARRIVED, ACK_DROPPED, TWO_SOCKETS, RESTART }

    private final Semaphore reconnects = new Semaphore(0);
    private volatile Predicate<Object> trigger = command -> false;
    private volatile Callable<?> fault;
    private volatile boolean dropAcks;
    private Relay relay;
    private ActiveMQConnection connection;
    private Session session;
    private ActiveMQQueue in;
    private ActiveMQQueue out;

    @BeforeEach
    void prepare() throws IOException {
        relay = relay();
        in = queue();
        out = queue();
    }

    @ParameterizedTest
    @EnumSource
    @Differs(COMMITS)
    void localTransactionRollsBack(Loss loss) throws Exception {
        open(false, "");
        connect().send(in, "input");
        MessageConsumer consumer = session.createConsumer(in);
        work(consumer);
        breakAt(TransactionInfo.COMMIT_ONE_PHASE, loss);

        assertThatThrownBy(session::commit).isInstanceOf(TransactionRolledBackException.class);

        connect().expectQueued(out);
        work(consumer);
        session.commit();
        connect().expectQueued(out, "output");
        connect().expectQueued(in);
    }

    @ParameterizedTest
    @EnumSource(names = {"ACK_ARRIVED", "RESTART"})
    @Differs(COMMITS)
    void individualAcknowledgementIsMissedToo(Loss loss) throws Exception {
        open(false, "&jms.transactedIndividualAck=true");
        connect().send(in, "input");
        work(session.createConsumer(prefetch(0, in)));
        breakAt(TransactionInfo.COMMIT_ONE_PHASE, loss);

        assertThatThrownBy(session::commit).isInstanceOf(TransactionRolledBackException.class);

        connect().expectQueued(out);
        connect().expectQueued(in, "input");
    }

    @ParameterizedTest
    @EnumSource(names = {"ACK_DROPPED", "RESTART"})
    @Differs(COMMITS)
    void durableSubscribersTransactionRollsBack(Loss loss) throws Exception {
        open(false, "&jms.clientID=" + unique());
        var topic = topic();
        MessageConsumer subscriber = session.createDurableSubscriber(topic, "sub");
        connect().send(topic, "input");
        work(subscriber);
        breakAt(TransactionInfo.COMMIT_ONE_PHASE, loss);

        assertThatThrownBy(session::commit).isInstanceOf(TransactionRolledBackException.class);

        connect().expectQueued(out);
    }

    @ParameterizedTest
    @EnumSource(names = {"ACK_ARRIVED", "TWO_SOCKETS", "RESTART"})
    @Differs(COMMITS)
    void xaBranchRollsBack(Loss loss) throws Exception {
        XAResource xa = open(true, "");
        connect().send(in, "input");
        MessageConsumer consumer = session.createConsumer(in);
        Xid xid = Branches.newXid();
        xa.start(xid, XAResource.TMNOFLAGS);
        work(consumer);
        breakAt(TransactionInfo.PREPARE, loss);
        xa.end(xid, XAResource.TMSUCCESS);

        assertThatThrownBy(() -> xa.prepare(xid))
                .isInstanceOfSatisfying(XAException.class, e -> assertThat(e.errorCode).isEqualTo(XAException.XA_RBROLLBACK));

        connect().expectQueued(out);
        connect().expectQueued(in, "input");
    }

    @ParameterizedTest
    @EnumSource(names = {"ACK_ARRIVED", "RESTART"})
    void preparedBranchCommits(Loss loss) throws Exception {
        XAResource xa = open(true, "");
        connect().send(in, "input");
        MessageConsumer consumer = session.createConsumer(in);
        Xid xid = Branches.newXid();
        xa.start(xid, XAResource.TMNOFLAGS);
        work(consumer);
        xa.end(xid, XAResource.TMSUCCESS);
        xa.prepare(xid);
        breakAt(TransactionInfo.COMMIT_TWO_PHASE, loss);

        xa.commit(xid, false);

        assertThat(connect().browse(out)).contains("output");
        connect().expectQueued(in);
    }

    @ParameterizedTest
    @EnumSource(names = {"ACK_ARRIVED", "ACK_DROPPED"})
    void topicsMessageCannotComeAgainSoItsTransactionCommits(Loss loss) throws Exception {
        open(false, "");
        var topic = topic();
        MessageConsumer subscriber = session.createConsumer(topic);
        connect().send(topic, "input");
        work(subscriber);
        breakAt(TransactionInfo.COMMIT_ONE_PHASE, loss);

        session.commit();

        connect().expectQueued(out, "output");
    }

    @ParameterizedTest
    @EnumSource
    void transactionThatOnlySentCommitsBesideAConsumer(Loss loss) throws Exception {
        open(false, "");
        connect().send(in, "prefetched");
        session.createConsumer(in);
        send(out);
        breakAt(TransactionInfo.COMMIT_ONE_PHASE, loss);

        session.commit();

        connect().expectQueued(out, "output");
    }

    @Test
    void transactionThatConsumesAfterTheReplayCommits() throws Exception {
        open(false, "");
        session.createConsumer(queue());
        MessageConsumer consumer = session.createConsumer(in);
        send(queue());
        flush();
        broker.crashAndRestart();
        awaitReconnect();
        connect().send(in, "input");
        work(consumer);

        session.commit();

        connect().expectQueued(out, "output");
        connect().expectQueued(in);
    }

    private void work(MessageConsumer consumer) throws JMSException {
        assertThat(Inbox.textOf(consumer.receive(Wait.PATIENCE.toMillis()))).isEqualTo("input");
        send(out);
    }

    private void send(Destination to) throws JMSException {
        session.createProducer(to).send(session.createTextMessage("output"));
    }

    private void breakAt(byte step, Loss loss) {
        dropAcks = loss == Loss.ACK_DROPPED;
        trigger = command -> command instanceof TransactionInfo info && info.getType() == step;
        fault = () -> {
            dropAcks = false;
            if (loss == Loss.RESTART) {
                broker.crashAndRestart();
                awaitReconnect();
                return null;
            }
            if (loss != Loss.ACK_DROPPED) {
                flush();
            }
            cut();
            if (loss == Loss.TWO_SOCKETS) {
                flush(); // or the cut could lose a command of the client's own, which might have been an ack
                cut();
            }
            return null;
        };
    }

    private void flush() throws JMSException {
        connection.syncSendPacket(new FlushCommand());
    }

    private void cut() throws Exception {
        reconnects.drainPermits();
        relay.cut();
        awaitReconnect();
    }

    private void awaitReconnect() throws Exception {
        assertThat(reconnects.tryAcquire(Wait.PATIENCE.toSeconds(), TimeUnit.SECONDS)).as("reconnected").isTrue();
    }

    /** Connects through a filter that only times the fault. */
    private XAResource open(boolean xa, String options) throws Exception {
        String url = Client.failover(relay.url()) + "&jms.redeliveryPolicy.initialRedeliveryDelay=0" + options;
        ActiveMQConnectionFactory factory = xa
                ? new ActiveMQXAConnectionFactory(url) {
                    @Override
                    protected Transport createTransport() throws JMSException {
                        return new Saboteur(super.createTransport());
                    }
                }
                : new ActiveMQConnectionFactory(url) {
                    @Override
                    protected Transport createTransport() throws JMSException {
                        return new Saboteur(super.createTransport());
                    }
                };
        connection = (ActiveMQConnection) factory.createConnection();
        closing(connection::close);
        connection.start();
        session = connection.createSession(true, Session.SESSION_TRANSACTED);
        reconnects.drainPermits();
        return ((ActiveMQSession) session).getTransactionContext();
    }

    private final class Saboteur extends TransportFilter {
        Saboteur(Transport next) {
            super(next);
        }

        @Override
        public void oneway(Object command) throws IOException {
            if (dropAcks && command instanceof MessageAck ack && ack.isStandardAck()) {
                dropAcks = false;
                run(() -> {
                    flush();
                    relay.dropRequests();
                    return null;
                });
            }
            next.oneway(command);
        }

        @Override
        public Object request(Object command) throws IOException {
            if (trigger.test(command)) {
                trigger = later -> false;
                run(fault);
            }
            return next.request(command);
        }

        @Override
        public void transportResumed() {
            super.transportResumed();
            reconnects.release();
        }

        private void run(Callable<?> step) throws IOException {
            try {
                step.call();
            } catch (Exception e) {
                throw new IOException(e);
            }
        }
    }
}
