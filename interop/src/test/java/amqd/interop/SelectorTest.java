package amqd.interop;

import static amqd.interop.harness.Draft.text;
import static org.assertj.core.api.Assertions.assertThat;

import amqd.interop.harness.Client;
import amqd.interop.harness.Differs;
import amqd.interop.harness.Inbox;
import amqd.interop.harness.JmsTest;
import amqd.interop.harness.NeedsClient;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Selectors as consumers meet them. The language itself is tested case by case in the Go package. */
@Tag("core")
class SelectorTest extends JmsTest {
    @ParameterizedTest
    @CsvSource(delimiter = '|', quoteCharacter = '"', textBlock = """
            colour = 'red'                          | apple
            colour <> 'red'                         | lime
            colour IN ('red', 'green')              | apple lime
            colour LIKE 'gr_e%'                     | lime
            colour IS NULL                          | stone
            weight BETWEEN 100 AND 200              | apple
            weight * 2 + 1 > 150 AND NOT ripe       | lime
            weight / 100 = 1.5                      | apple
            weight % 2 = 1                          | stone
            ripe OR weight > 1000                   | apple stone
            'red' <> colour                         | lime stone
            JMSPriority > 4                         | apple
            JMSCorrelationID = 'c-2'                | lime
            JMSType = 'mineral'                     | stone
            JMSDeliveryMode = 'PERSISTENT'          | apple lime stone
            JMSTimestamp > 0 AND JMSExpiration = 0  | apple lime stone
            """)
    void consumerGetsExactlyTheMatches(String selector, String matches) throws Exception {
        var topic = topic();
        Client ann = connect();
        Inbox inbox = ann.consume(topic, "(" + selector + ") OR last");
        ann.send(topic, text("apple").with("colour", "red").with("weight", 150).with("ripe", true).priority(9));
        ann.send(topic, text("lime").with("colour", "green").with("weight", 80L).with("ripe", false).correlationId("c-2"));
        ann.send(topic, text("stone").with("weight", 2001).with("JMSType", "mineral"));
        ann.send(topic, text("last").with("last", true));

        inbox.expect((matches + " last").split(" "));
    }

    @Test
    void queueKeepsWhatNobodySelects() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox reds = ann.consume(queue, "colour = 'red'");
        Inbox greens = ann.consume(queue, "colour = 'green'");
        for (String colour : List.of("blue", "red", "green", "black")) {
            ann.send(queue, text(colour).with("colour", colour));
        }

        reds.expectOnly("red");
        greens.expectOnly("green");
        ann.consume(queue).expectOnly("blue", "black");
    }

    @Test
    @NeedsClient(since = "5.6", because = "its own parser refuses the prefix")
    void stringsAreConvertedOnRequest() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, text("m").with("n", "5"));

        assertThat(ann.browse(queue, "n > 4")).isEmpty();
        assertThat(ann.browse(queue, "convert_string_expressions:n > 4")).containsExactly("m");
    }

    @Test
    @Differs("in Classic a double against a float, or a negated short, is an evaluation error")
    void numbersArePromotedAsJmsSays() throws Exception {
        var queue = queue();
        Client ann = connect();
        ann.send(queue, text("m").with("d", 1.5).with("f", 1.5f).with("s", (short) 2));

        ann.consume(queue, "d = f AND -s = -2").expect("m");
    }

    @Test
    @Differs("in Classic an evaluation error stalls the queue")
    void evaluationErrorIsNoMatchForThatConsumerAlone() throws Exception {
        var queue = queue();
        Client ann = connect();
        Inbox picky = ann.consume(queue, "n * 2 = 4");
        ann.send(queue, text("not a number").with("n", true));
        ann.send(queue, text("two").with("n", 2));

        picky.expectOnly("two");
        ann.consume(queue).expectOnly("not a number");
    }
}
