<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE roster SYSTEM "roster.dtd">
<!-- keep-1 -->
<roster version="1" xmlns="urn:example">
	<users>
		<user name="John">
			<fullname>John &amp; Doe</fullname> <!-- in full -->
			<publickeys>
				<item>ssh-ed25519 AAAA</item>
				<item name="5"><![CDATA[<five>]]></item>
				<item>six</item>
			</publickeys>
			<credits global="1024" other='2'/>
			<empty></empty>
			<key><?base64 /w==?></key>
			<mixed>a<!-- b -->c</mixed>
		</user>

		<!-- keep-2 -->
		<ann uid="1"
		     gid="2" />
		<user name="bob">
		</user>
		<user name="cy">
			<note>
				two lines
			</note>
		</user>
		<user name="di"><uid>4</uid> <gid>4</gid></user>
		<user name="ed" uid="5"/>
		<user name="flo" uid="6"><home>/</home></user>
	</users>
	<groups/>
	<aliases root="ann"><item>a</item><item>b</item></aliases>
</roster>
<!-- keep-3 -->
