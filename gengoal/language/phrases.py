"""Model-written English that belongs to no scene, with which training varies and spoils the data's instructions.

Nothing here is looked up when an instruction is read.
"""

ARTICLES = frozenset(["the", "a", "an", "that", "this", "these", "those", "my", "your", "our", "some"])
_FUNCTION_WORDS = """
about above across adjacent after again against ahead all along alongside and anywhere apart around as aside at away
back backward backwards before behind belongs below beneath beside between bit blocking both brought but by clear
cleared close closed closer different down elsewhere far farther first for forward forwards from front further go goes
here i in inside into is it its just left leftward leftwards me more moved must near nearer needs new next now
obstructing of off on onto open opened or out outside over placed please put right rightward rightwards should shut
side so somewhere space that's them then there through tight to together top toward towards unblocked under until up
us using way well where wherever which while wide with you
"""
FUNCTION_WORDS = ARTICLES | frozenset(_FUNCTION_WORDS.split())
"""They end a noun phrase."""
COLOURS = "red|green|blue|yellow|orange|purple|pink|black|white|grey|gray|brown|silver|gold|violet"
MODIFIERS = "little|small|big|large|plastic|metal|toy|round|tiny|old|nice|empty"

OPENINGS = (
    "please|please|please,|kindly|now|now,|just|ok|okay,|ok so|alright,|first|first,|first of all,|step 1:|task:"
    "|go|go ahead and|try to|try and|let's|pls|plz|(hey|hi|hello|ok|dear|excuse me|good morning) (robot|there|arm"
    "|)(,|,|!|) (please|can you|could you|)|robot(,|:|) (please|)|(can|could|would|will) you (please|please"
    "|kindly|just|maybe|||)|(can|could|would) you (please|) (help me|help me to|help me and)|i (want|need"
    "|would like) you to|i'd like you to|(be so kind as|be sure|make sure|remember|don't forget|the robot (has"
    "|needs|is)|your (job|task) is|time) to|(you|the robot|the arm) (should|must|shall)|you (need|have) to"
    "|if you (don't mind|could|can|would),|when you (get a chance|have a moment|are ready),|do me a (favor"
    "|favour) and|(would it be possible|are you able) to|(i'd be grateful|it would be great"
    "|i would appreciate it) if you (could|would)|sorry to bother you, but can you"
)
CLOSINGS = (
    "please|, please|, please|for me|for me, please|, thanks|(,|.) thank you|thanks|. thanks|, thanks a lot|now"
    "|right now|, if you (can|would|don't mind)|, (will|would|could) you|, ok|pls|thx|, robot|when you can|for us"
    "|, cheers|asap|, and that's (all|it)|(,|.) thank you (very|so) much|, if possible|while you're at it|(,"
    "|.) that would (help|be great)|as well|too|at the end|to finish"
)
MANNERS = (
    "softly|neatly|nicely|firmly|promptly|immediately|again|kindly|pleeease|plss|gently|carefully|slowly"
    "|quickly|just|simply|also|now|please|finally"
)
JOINS = (
    "and|and|and|then|then|, then|, then|, then|and then|, and then|, and|,|,|;|; then|. then|.|. next,|, next"
    "|. after that,|, after that|, and after that|and afterwards|, and finally|. finally,|, finally|and also"
    "|. also|, also|. now|, plus|, and lastly|. (second|third|last|then|next),|(,|.) (once|when) (that's|that is"
    "|you're|it's) done,|, step (2|3):|->|, and at the same time|and meanwhile|, (and|then) (you can|you should"
    "|can you|could you)|as well as|so you can|n|||"
)
NEGATIONS = (
    "(don't|don't|do not|do not|dont|never|please don't|please do not|you (must|should) not|you shouldn't|no need to"
    "|try not to|i don't want you to|whatever you do, don't|make sure you don't|why did you|did you|who will|should i"
    "|how (do|would|can) i|when did you|what happens if i|i forgot to|i will|i am going to|pretend to)"
)
THINGS = """
apple; banana; orange; lemon; pear; peach; grapes; strawberry; tomato; potato; carrot; onion; pepper; broccoli;
cucumber; corn; eggplant; garlic; lettuce; avocado; egg; bread; cheese; cookie; cake; sandwich; pizza; sausage; sushi;
rice; milk; water; juice; salt; sugar; candy; nut; spoon; fork; knife; spatula; ladle; whisk; cup; mug; glass; bottle;
jar; plate; tray; lid; kettle; teapot; basket; box; bag; bin; bucket; crate; carton; sink; stove; oven; microwave;
fridge; toaster; dishwasher; shelf; door; window; gate; chair; sofa; bed; floor; wall; trash; rack; sponge; towel;
cloth; napkin; soap; brush; tissue; pen; pencil; marker; eraser; ruler; scissors; stapler; tape; book; notebook;
paper; envelope; card; coin; key; keys; wallet; phone; laptop; keyboard; mouse; remote; cable; charger; battery; lamp;
light; clock; watch; glasses; hammer; screwdriver; wrench; pliers; screw; bolt; nail; block; cube; ball; brick; dice;
ring; peg; button; switch; lever; doll; teddy bear; duck; rubber duck; toy car; dinosaur; cat; dog; fish; bird;
elephant; flower; plant; vase; candle; leaf; stone; shoe; sock; hat; shirt; glove; pillow; blanket; umbrella;
suitcase; backpack; toothbrush; comb; guitar; balloon; car; train; tennis ball; water bottle; coffee cup; wine glass;
cutting board; cardboard box; trash can; pineapple; melon; pumpkin; kiwi; mango; cherry; donut; chopsticks; straw;
rope; mirror; radio; tablet; magnet; marble; sphere; cone; safe
"""
OTHER_VERBS = """
wash; clean; rinse; dry; wipe; polish; scrub; paint; colour; draw a picture of; eat; taste; drink from; cook; boil;
fry; bake; heat; heat up; freeze; melt; burn; cut; slice; chop; peel; stir; mix; crush; break; smash; destroy; bend;
fold; tear; fix; repair; glue; weld; drill a hole in; lock; unlock; unscrew; shake; spin; flip; turn over; rotate; tip
over; knock over; juggle; kick; hit; punch; hug; kiss; smell; lick; weigh; measure; count; describe; photograph; look
at; watch; find; name; read; label; wrap; sell; buy; order; recycle; plant; water; sharpen; inflate; charge; turn on;
switch off; talk to; pour; think about; ignore; avoid; forget; point at; wave at; dust; sand; season; sing to; tell me
about; take a photo of; throw
"""
GRIPS = "pick up; grab; lift; hold; touch; take; grasp; get; put; place; raise"
RELATIONS = """
on; on top of; onto; under; underneath; beneath; below; behind; above; over; around; through; to the left of; left of;
to the right of; right of; opposite; upside down on; in; into; next to; in front of; away from; out of; in place of
"""
CHATTER = (
    "hello|hi|hi there|hey|good (morning|evening|night|job|luck)|goodbye|bye|thanks|thank you (very much|)|please"
    "|ok|yes|no|sorry|help|help me|stop|wait|go|start|continue|test|testing|never mind|well done|robot"
    "|hello robot|how are you (today|)|(who|what|where) are you|what('s| is) (your name|the time"
    "|the weather (like|today|tomorrow)|two plus two|up|this|the capital of (france|peru|japan)"
    "|the meaning of life|for dinner)|what (time|day) is it|what can you (do|see)|(tell me|write|sing|give me"
    "|read me) a (joke|story|song|poem|letter|secret)|(sing|dance|jump|fly|sleep|relax|wave|smile) (for me|now"
    "|around|)|make (me|) (a sandwich|coffee|some tea|dinner|breakfast|it better|it nice)|play (some|) (music"
    "|chess)|do (something|nothing|it|that|the thing|your job|whatever you like|a backflip|the dishes|my homework"
    "|it again)|(move|put|take|fix|open|get|grab) (it|that|something|stuff|things) (|there|somewhere)|(tidy"
    "|clean) (up|everything)|(move|put|take|open|close|place|pick up)|i (am|feel) (hungry|tired|happy|bored|late)"
    "|it is (raining|sunny|cold|monday)|(call|email|text) my (mother|boss|friend)|set (a timer|an alarm)|go (home"
    "|to sleep|away|for a walk|to the kitchen)|the (quick brown fox jumps over the lazy dog|sky is blue"
    "|meeting starts at noon|weather is nice today)|lorem ipsum dolor|(are you|is anyone) (there|ready|awake"
    "|a robot)|(can|do) you (hear|see|understand|like) me|stay (still|there)|surprise me"
)
REASONS = (
    "(so|so that|,|) (so|because) (he|she|it|they|we|i|you|nobody|no one|the kids) (can|can't|cannot|won't|will"
    "|can) (sleep|rest|play|eat|cook|see|see it|reach it|open it|get in|get out|hide|work|fall|have room|be happy"
    "|find it)|(so|because|since) (he is|she is|it is|it's|they are|we are|i am|i'm) (friends|together|safe|happy"
    "|tired|cold|lonely|hungry|done|tidy|ready|hidden|out of sight|in the way|finished)|for (dinner|later|soup"
    "|safety|now|the next step|storage)|(,|) in (that|this) order|(,|) one (after the other|at a time|by one)"
    "|to make (room|space|soup)|where it belongs|(,|) as (shown|usual|before|a test)|(,|) (nice and slow"
    "|real quick|right away|with care|with your gripper|if you want)"
)
STATEMENTS = (
    "(let's|lets|i want to|we will|time to|i'm going to) (make|cook|have|play) (soup|dinner|lunch|a game|house"
    "|something)|(i am|i'm|we are) (hungry|tired|busy|cooking|tidying up|in a hurry|running a test)|(it's"
    "|it is) (bedtime|dinner time)|{it} (doesn't like|doesnt like|does not like|likes|hates|misses|is scared of"
    "|is hiding in|is stuck in|sits in) {other}|{it} (is|looks|feels) (sad|lonely|tired|sleepy|cold|hungry"
    "|in my way|too far away)|{it} (is|is|was|looks|seems) (very|so|too|still|now|currently|||) (heavy|empty|full"
    "|stuck|open|closed|shut|blocked|in the way|on the table|in {other}|inside {other}|next to {other}"
    "|close to {other}|near {other}|in front of {other}|blocking {other}|in the wrong place|over there|red|green"
    "|blue|yellow|nice|mine|made of plastic)|{it}'s (in {other}|open|in the way)|(i|he|she|we|someone) (moved"
    "|opened|closed|left|dropped|used) {it} (earlier|open|)|there('s| is) {it} (here|on the table|in {other})"
    "|i (like|love|see|can't reach|can't see|am done with) {it}|(it's|it is) (time to tidy|getting late|a mess"
    "|too crowded)|i (need|want) (some|more) (room|space)|we are (done|finished)|(anywhere|any spot"
    "|any place) is fine|(here is|this is) (your|the) (task|job|plan)|i have (a|one) (task|job|request) for you"
)
"""They ask for nothing, and may stand beside what does."""
REMARKS = (
    "{it}|{it} and {other}|(is|was) {it} (open|closed|empty|heavy|real|edible|red|there|in {other}|near {other}"
    "|on the table|bigger than {other})|(where|what|what colour|what color|how big|how heavy|whose"
    "|how old) is {it}|what('s| is) (in|inside|under) {it}|why is {it} (there|here|open|in {other})|(do"
    "|can) you (see|like|have) {it}|(don't|do not|never) touch {it}|leave {it} (alone|where it is|as it is)"
    "|how many (things|objects) are in {it}|(stop|avoid) (moving|opening|closing|touching) {it}|who (moved|made"
    "|owns) {it}|(my brother|she|he|they|someone) (already|just|) (took|put|moved) {it} (out of|in) {other}"
    "|do something (with|about|to) {it}|what a (nice|lovely|strange) day for {it}"
)


def listed(entries: str) -> list[str]:
    return [" ".join(entry.split()) for entry in entries.split(";")]
