package amqd.interop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import amqd.interop.harness.Client;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import jakarta.jms.JMSException;
import javax.transaction.xa.XAException;
import javax.transaction.xa.XAResource;
import javax.transaction.xa.Xid;
import org.apache.activemq.command.ActiveMQQueue;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** XA transactions on a running broker; {@link RestartTest} has them across restarts. */
@Tag("core")
class XaTest extends JmsTest {
    private Client ann;
    private Client bob;
    private ActiveMQQueue queue;

    @BeforeEach
    void connectClients() throws JMSException {
        ann = connect(Client.XA);
        bob = connect();
        queue = queue();
    }

    @Test
    void onePhaseCommit() throws Exception {
        Xid xid = Branches.ended(ann, () -> ann.send(queue, "m"));
        assertThat(bob.browse(queue)).isEmpty();
        ann.xa().commit(xid, true);

        bob.consume(queue).expectOnly("m");
    }

    @Test
    void twoPhaseCommitMovesAMessage() throws Exception {
        var out = queue();
        bob.send(queue, "request");
        Inbox inbox = ann.consume(queue);
        Inbox results = bob.consume(out);
        Xid xid = Branches.prepared(ann, () -> {
            inbox.expect("request");
            ann.send(out, "result");
        });
        results.expectNothing();
        ann.xa().commit(xid, false);

        results.expectOnly("result");
        bob.expectQueued(queue);
        assertThat(Branches.inDoubt(ann)).doesNotContain(xid);
    }

    @ParameterizedTest
    @ValueSource(booleans = {false, true})
    void rollbackUndoesSendsAndReceives(boolean afterPrepare) throws Exception {
        var out = queue();
        bob.send(queue, "request");
        Inbox inbox = ann.consume(queue);
        Xid xid = Branches.ended(ann, () -> {
            inbox.expect("request");
            ann.send(out, "result");
        });
        if (afterPrepare) {
            ann.xa().prepare(xid);
        }
        ann.xa().rollback(xid);
        ann.close();

        bob.consume(queue).expectOnly("request");
        bob.expectQueued(out);
    }

    @Test
    void emptyBranchIsReadOnly() throws Exception {
        Xid xid = Branches.ended(ann, () -> {});

        assertThat(ann.xa().prepare(xid)).isEqualTo(XAResource.XA_RDONLY);
        assertThat(Branches.inDoubt(ann)).doesNotContain(xid);
    }

    @Test
    void branchMayBeSuspendedAndJoined() throws Exception {
        Xid xid = Branches.newXid();
        ann.xa().start(xid, XAResource.TMNOFLAGS);
        ann.send(queue, "a");
        ann.xa().end(xid, XAResource.TMSUSPEND);
        ann.xa().start(xid, XAResource.TMRESUME);
        ann.send(queue, "b");
        ann.xa().end(xid, XAResource.TMSUCCESS);
        Client partner = connect(Client.XA);
        assertThat(partner.xa().isSameRM(ann.xa())).isTrue();
        partner.xa().start(xid, XAResource.TMJOIN);
        partner.send(queue, "c");
        partner.xa().end(xid, XAResource.TMSUCCESS);
        ann.xa().commit(xid, true);

        bob.consume(queue).expectOnly("a", "b", "c");
    }

    @Test
    void preparedBranchOutlivesItsConnection() throws Exception {
        var out = queue();
        bob.send(queue, "request");
        Inbox inbox = ann.consume(queue);
        Xid xid = Branches.prepared(ann, () -> {
            inbox.expect("request");
            ann.send(out, "result");
        });
        ann.close();
        Inbox rival = bob.consume(queue);
        rival.expectNothing();

        Client manager = connect(Client.XA);
        assertThat(Branches.inDoubt(manager)).contains(xid);
        manager.xa().commit(xid, false);
        bob.consume(out).expectOnly("result");
        rival.expectNothing();
    }

    @Test
    void unpreparedBranchEndsWithItsConnection() throws Exception {
        Xid xid = Branches.ended(ann, () -> ann.send(queue, "m"));
        ann.close();

        Client manager = connect(Client.XA);
        assertThat(Branches.inDoubt(manager)).doesNotContain(xid);
        assertThatThrownBy(() -> manager.xa().commit(xid, true)).isInstanceOf(XAException.class);
        bob.expectQueued(queue);
    }

    @Test
    void forgottenBranchIsNoLongerInDoubt() throws Exception {
        Xid xid = Branches.prepared(ann, () -> ann.send(queue, "m"));
        ann.xa().forget(xid);

        assertThat(Branches.inDoubt(ann)).doesNotContain(xid);
        bob.expectQueued(queue);
    }

    @Test
    @NeedsClient(since = "5.10.1", because = "it cannot read an XA error code from the broker")
    void unknownXidIsReportedAsSuch() {
        Xid xid = Branches.newXid();

        assertThatThrownBy(() -> ann.xa().prepare(xid)).isInstanceOf(XAException.class);
        expectXaError(XAException.XAER_NOTA, () -> ann.xa().commit(xid, false));
        expectXaError(XAException.XAER_NOTA, () -> ann.xa().rollback(xid));
    }

    @Test
    @NeedsClient(since = "5.10.1", because = "it cannot read an XA error code from the broker")
    void secondPhaseWithoutTheFirstIsAProtocolError() throws Exception {
        Xid unprepared = Branches.ended(ann, () -> ann.send(queue, "a"));
        expectXaError(XAException.XAER_PROTO, () -> ann.xa().commit(unprepared, false));
    }

    @Test
    void prepareMayBeRepeated() throws Exception {
        Xid xid = Branches.prepared(ann, () -> ann.send(queue, "m"));

        assertThat(ann.xa().prepare(xid)).isEqualTo(XAResource.XA_OK);
        ann.xa().commit(xid, false);
        bob.consume(queue).expectOnly("m");
    }

    private static void expectXaError(int code, ThrowingCallable call) {
        assertThatThrownBy(call).isInstanceOfSatisfying(
                XAException.class, error -> assertThat(error.errorCode).as(error.getMessage()).isEqualTo(code));
    }
}
