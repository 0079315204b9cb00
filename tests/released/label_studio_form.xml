<View className="kl-released">
  <Style>.kl-page { display: flex; gap: 24px; align-items: flex-start; }
.kl-trace { flex: 1; min-width: 0; overflow-wrap: anywhere; }
.kl-form { flex: 0 0 44%; position: sticky; top: 0; max-height: calc(100vh - 135px); overflow-y: auto; }
.kl-pair .kl-form { flex-basis: 22%; }
.kl-hidden, .kl-calls .lsf-hint { display: none; }

/* The side panels list regions, which this form has none of. */
.lsf-sidepanels:has(.kl-page) { padding: 0 !important; }
.lsf-sidepanels:has(.kl-page) .lsf-sidepanels__wrapper { display: none; }

/* Paragraphs are made for audio transcripts. Their random colours would read as right and wrong. */
.kl-trace [class*="time--"], .kl-trace [class*="wrapper_header"], .kl-trace button { display: none; }
.kl-trace [class*="phrase--"] { --highlight-color: #8892a6 !important; --background-color: transparent !important; }
.kl-trace [class*="phrase--"] { padding: 6px 12px; margin: 0; gap: 2px; width: 100%; }
.kl-trace [class*="dialoguename"] { color: inherit !important; font-size: 13px; font-weight: 700; }
.kl-trace [class*="dialoguetext"] { display: block; white-space: pre-wrap; max-height: 22em; overflow-y: auto; width: 100%; }

.kl-form h3 { font-size: 14px; font-weight: 700; line-height: 1.35; margin: 12px 0 4px !important; }
.kl-form .lsf-choices { margin: 0; }
.kl-form label, .kl-form label span { font-size: 13px; font-weight: 400; line-height: 1.35; }
</Style>
  <View className="kl-page">
    <View className="kl-trace">
      <Paragraphs name="show_brief" value="$brief" layout="dialogue" nameKey="heading" />
      <Collapse>
        <Panel value="Tools">
          <Paragraphs name="show_tools" value="$tools" layout="dialogue" nameKey="heading" />
        </Panel>
      </Collapse>
      <Paragraphs name="show_steps" value="$steps" layout="dialogue" nameKey="heading" />
    </View>
    <View className="kl-form">
      <View className="kl-hidden">
        <Choices name="shown" toName="show_steps" choice="multiple" value="$questions" />
      </View>
      <View visibleWhen="choice-selected" whenTagName="shown" whenChoiceValue="argument_correctness">
        <Header value="Were the call's arguments correct, given the tool and what the agent knew at that point? Answer incorrect if any call is." />
        <Choices name="answer_argument_correctness" toName="show_steps" choice="single-radio" required="true" requiredMessage="Answer every question, or choose Cannot tell.">
          <Choice value="correct: The arguments fit the tool, and every value agrees with the task and earlier results." alias="1" hotkey="1" />
          <Choice value="incorrect: An argument is missing, malformed, invented, or at odds with the task or an earlier result." alias="0" hotkey="0" />
          <Choice value="Cannot tell" alias="cannot_tell" hotkey="9" />
        </Choices>
        <View visibleWhen="choice-selected" whenTagName="answer_argument_correctness" whenChoiceValue="0" className="kl-calls">
          <Header value="Which calls?" />
          <Choices choice="multiple" showInline="true" value="$calls" name="wrong_calls_argument_correctness" toName="show_steps" />
        </View>
      </View>
      <TextArea placeholder="Comment (optional)" maxSubmissions="1" showSubmitButton="false" name="comment" toName="show_steps" rows="2" editable="true" />
    </View>
  </View>
</View>
