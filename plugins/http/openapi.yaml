openapi: 3.1.0
info:
  title: rosterd
  version: "1"
  description: >-
    The tree and the accounts of a rosterd store. `{path}` is a JSON Pointer without its first slash, such as
    `users/john/quota`. Its slashes may be all plain or all escaped as `%2F`, and a slash inside a name is `~1`.
    If they are escaped, the first slash may be there too, so `%2F` alone is the root.
    Every value in the tree is a string, counters too. `null` is never stored: it is refused, except that it means
    "no value" for a known date, size or path.
    A user's token acts as that user, and each operation stays within their reach. The operations with the tag
    `server` are for operators and the entry's own `token`.
  license: {name: MIT OR Apache-2.0, identifier: MIT OR Apache-2.0}
servers: [{url: "http://127.0.0.1:8425/v1"}]
security: [{token: []}]
paths:
  /tree/{path}:
    parameters: [{$ref: "#/components/parameters/path"}]
    get:
      operationId: get
      summary: Read a value or a subtree
      parameters: [{name: If-None-Match, in: header, schema: {type: string}}]
      responses:
        "200":
          description: Found
          headers: {ETag: {schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/node"}}}
        "304": {description: It still has that ETag}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
    put:
      operationId: put
      summary: Replace a value or a subtree; a last name `-` appends to a list
      parameters:
        - {$ref: "#/components/parameters/ifMatch"}
        - {name: If-None-Match, in: header, description: "With `*`, write only if the path is absent", schema: {type: string}}
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/node"}}}}
      responses:
        "201":
          description: Appended
          content: {application/json: {schema: {type: object, properties: {item: {type: string}}}}}
        "204": {description: Written durably}
        "412": {$ref: "#/components/responses/changed"}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: delete
      summary: Remove a subtree
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      responses:
        "204": {description: Removed}
        "404": {$ref: "#/components/responses/absent"}
        "412": {$ref: "#/components/responses/changed"}
        default: {$ref: "#/components/responses/error"}
  /list/{path}:
    get:
      operationId: list
      summary: A page of the children's names; only an empty page is the end
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {name: after, in: query, description: The last name of the page before, schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, default: 1000}}
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {type: object, properties: {names: {type: array, items: {type: string}}}}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /find/{path}:
    get:
      operationId: find
      summary: A page of the paths that match; `*` is one name and `**` any depth
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {name: value, in: query, description: Only paths that hold this, schema: {type: string}}
        - {name: after, in: query, description: The `next` of the page before, schema: {type: string}}
      responses:
        "200":
          description: The last page has no `next`
          content:
            application/json:
              schema: {type: object, properties: {paths: {type: array, items: {type: string}}, next: {type: string}}}
        default: {$ref: "#/components/responses/error"}
  /sum/{path}:
    get:
      operationId: sum
      summary: Total the counters that match
      parameters:
        - {$ref: "#/components/parameters/path"}
        - {name: by, in: query, description: "A total for each name of this `*`", schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: The total, or with `by` an object of totals
          content: {application/json: {schema: {type: [string, object], additionalProperties: {type: string}}}}
        default: {$ref: "#/components/responses/error"}
  /add/{path}:
    post:
      operationId: add
      summary: Change a counter in a record that exists
      parameters: [{$ref: "#/components/parameters/path"}]
      requestBody: {$ref: "#/components/requestBodies/amount"}
      responses:
        "200": {$ref: "#/components/responses/counter"}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /take/{path}:
    post:
      operationId: take
      summary: Subtract from a counter if it stays at or above 0
      parameters: [{$ref: "#/components/parameters/path"}]
      requestBody: {$ref: "#/components/requestBodies/amount"}
      responses:
        "200": {$ref: "#/components/responses/counter"}
        "404": {$ref: "#/components/responses/absent"}
        "409": {description: The counter holds too little}
        default: {$ref: "#/components/responses/error"}
  /login:
    post:
      operationId: login
      summary: Check a login
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/login"}}}}
      responses:
        "200":
          description: Accepted; `user` is the name as it is stored
          content: {application/json: {schema: {type: object, properties: {user: {type: string}}}}}
        "403": {description: Refused}
        default: {$ref: "#/components/responses/error"}
  /password:
    post:
      operationId: password
      summary: "Set the password to `new`. Without the old `password`, the listener needs `secrets: true`"
      description: >-
        It also takes the form that Roundcube's password plugin posts, with `user`, `curpass` and `newpass`, and
        answers that with 200 and `ok`. The form's `service` is `imap` unless the query gives one.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/passwordChange"}
      responses:
        "204": {description: No server accepts the old password any more}
        "403": {description: Refused}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /dovecot/passdb:
    post:
      operationId: dovecotPassdb
      tags: [dovecot]
      summary: "Check a login. The body is the user, the service, the address and the password, a line each"
      requestBody: {$ref: "#/components/requestBodies/lines"}
      responses:
        "200": {$ref: "#/components/responses/lines"}
        default: {$ref: "#/components/responses/error"}
  /dovecot/userdb:
    post:
      operationId: dovecotUserdb
      tags: [dovecot]
      summary: Give Dovecot's fields for the user or the address in the body
      requestBody: {$ref: "#/components/requestBodies/lines"}
      responses:
        "200": {$ref: "#/components/responses/lines"}
        default: {$ref: "#/components/responses/error"}
  /dovecot/users:
    post:
      operationId: dovecotUsers
      tags: [dovecot]
      summary: List the users after the one in the body; there are none at the end
      requestBody: {$ref: "#/components/requestBodies/lines"}
      responses:
        "200": {$ref: "#/components/responses/lines"}
        default: {$ref: "#/components/responses/error"}
  /openapi.yaml:
    get:
      operationId: description
      summary: This description
      responses:
        "200": {description: It is in YAML}
        default: {$ref: "#/components/responses/error"}
  /me:
    get:
      operationId: whoAmI
      tags: [records]
      summary: Who the token acts as
      responses:
        "200":
          description: The caller
          content: {application/json: {schema: {$ref: "#/components/schemas/me"}}}
        default: {$ref: "#/components/responses/error"}
  /{collection}:
    parameters:
      - {$ref: "#/components/parameters/accountCollection"}
    get:
      operationId: search
      tags: [records]
      summary: "A page of records, in the order of their names"
      parameters:
        - {$ref: "#/components/parameters/prefix"}
        - {name: domain, in: query, description: Only the users or aliases in this domain, schema: {type: string}}
        - {name: group, in: query, description: Only this group's members; for operators, schema: {type: string}}
        - {name: manages, in: query, description: This domain's admins; for operators, schema: {type: string}}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: The page
          content: {application/json: {schema: {$ref: "#/components/schemas/recordPage"}}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: create
      tags: [records]
      summary: Make a record
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newRecord"}}}
      responses:
        "201":
          description: Made
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "409": {$ref: "#/components/responses/conflict"}
        default: {$ref: "#/components/responses/error"}
  /{collection}/{name}:
    parameters:
      - {$ref: "#/components/parameters/accountCollection"}
      - {$ref: "#/components/parameters/name"}
    get:
      operationId: read
      tags: [records]
      summary: "One record, with the fields that the caller can change"
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {$ref: "#/components/schemas/record"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
    patch:
      operationId: edit
      tags: [records]
      summary: "Change some fields together, unless someone else has changed one of them"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/edit"}}}
      responses:
        "200":
          description: Changed
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        "409": {$ref: "#/components/responses/conflict"}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: remove
      tags: [records]
      summary: Delete a record. A domain takes its users and aliases along
      responses:
        "200":
          description: Deleted
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /records/{collection}:
    parameters:
      - {$ref: "#/components/parameters/collection"}
    get:
      operationId: searchRecords
      tags: [records]
      summary: "A page of records, in the order of their names"
      parameters:
        - {$ref: "#/components/parameters/prefix"}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: The page
          content: {application/json: {schema: {$ref: "#/components/schemas/recordPage"}}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: createRecord
      tags: [records]
      summary: Make a record
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newRecord"}}}
      responses:
        "201":
          description: Made
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "409": {$ref: "#/components/responses/conflict"}
        default: {$ref: "#/components/responses/error"}
  /records/{collection}/{name}:
    parameters:
      - {$ref: "#/components/parameters/collection"}
      - {$ref: "#/components/parameters/name"}
    get:
      operationId: readRecord
      tags: [records]
      summary: "One record, with the fields that the caller can change"
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {$ref: "#/components/schemas/record"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
    patch:
      operationId: editRecord
      tags: [records]
      summary: "Change some fields together, unless someone else has changed one of them"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/edit"}}}
      responses:
        "200":
          description: Changed
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        "409": {$ref: "#/components/responses/conflict"}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: removeRecord
      tags: [records]
      summary: Delete a record
      responses:
        "200":
          description: Deleted
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /{collection}/{name}/disable:
    parameters:
      - {$ref: "#/components/parameters/accountCollection"}
      - {$ref: "#/components/parameters/name"}
    post:
      operationId: disable
      tags: [records]
      summary: Disable a record
      responses:
        "200":
          description: Disabled
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /{collection}/{name}/enable:
    parameters:
      - {$ref: "#/components/parameters/accountCollection"}
      - {$ref: "#/components/parameters/name"}
    post:
      operationId: enable
      tags: [records]
      summary: Enable a record
      responses:
        "200":
          description: Enabled
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /bulk/{collection}/disable:
    parameters:
      - {$ref: "#/components/parameters/collection"}
    post:
      operationId: disableMany
      tags: [records]
      summary: "Disable up to 1,000 records as one change. If one is refused, none changes"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/names"}}}
      responses:
        "200":
          description: Disabled
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /bulk/{collection}/enable:
    parameters:
      - {$ref: "#/components/parameters/collection"}
    post:
      operationId: enableMany
      tags: [records]
      summary: "Enable up to 1,000 records as one change. If one is refused, none changes"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/names"}}}
      responses:
        "200":
          description: Enabled
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /bulk/{collection}/delete:
    parameters:
      - {$ref: "#/components/parameters/collection"}
    post:
      operationId: deleteMany
      tags: [records]
      summary: "Delete up to 1,000 records as one change. If one is refused, none changes"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/names"}}}
      responses:
        "200":
          description: Deleted
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /fields/{collection}:
    parameters:
      - {$ref: "#/components/parameters/collection"}
    get:
      operationId: describe
      tags: [records]
      summary: The known fields that the caller can see in a collection
      responses:
        "200":
          description: The fields
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/formField"}}}}
        default: {$ref: "#/components/responses/error"}
  /users/{name}/rename:
    parameters:
      - {$ref: "#/components/parameters/name"}
    post:
      operationId: rename
      tags: [records]
      summary: "Give a user another name, with their mail, their files and every reference to them"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newName"}}}
      responses:
        "200":
          description: Renamed
          content: {application/json: {schema: {$ref: "#/components/schemas/written"}}}
        "404": {$ref: "#/components/responses/absent"}
        "409": {$ref: "#/components/responses/conflict"}
        default: {$ref: "#/components/responses/error"}
  /domains/{name}/usage:
    parameters:
      - {$ref: "#/components/parameters/name"}
    get:
      operationId: domainUsage
      tags: [records]
      summary: What a domain has taken of its limits
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {$ref: "#/components/schemas/usage"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /history:
    get:
      operationId: history
      tags: [history]
      summary: "A page of changes, newest first"
      parameters:
        - {name: path, in: query, description: Only the changes at or below this pattern, schema: {type: string}}
        - {$ref: "#/components/parameters/after"}
        - {$ref: "#/components/parameters/limit"}
      responses:
        "200":
          description: A page that has a `next` may be short or empty
          content: {application/json: {schema: {$ref: "#/components/schemas/historyPage"}}}
        default: {$ref: "#/components/responses/error"}
  /history/{id}/undo:
    parameters:
      - {$ref: "#/components/parameters/id"}
    post:
      operationId: undo
      tags: [history]
      summary: "Take a change back, as far as the caller could do that by hand"
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/undoOptions"}}}
      responses:
        "200":
          description: Taken back
          content: {application/json: {schema: {$ref: "#/components/schemas/undone"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/credentials:
    parameters:
      - {$ref: "#/components/parameters/user"}
    get:
      operationId: listCredentials
      tags: [credentials]
      summary: What a user can log in with. It gives no secret
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {$ref: "#/components/schemas/credentials"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/password:
    parameters:
      - {$ref: "#/components/parameters/user"}
    put:
      operationId: setPassword
      tags: [credentials]
      summary: Set a user's main password
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newPassword"}}}
      responses:
        "204": {description: No server accepts the old password any more}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/app-passwords:
    parameters:
      - {$ref: "#/components/parameters/user"}
    post:
      operationId: addAppPassword
      tags: [credentials]
      summary: Make an app password
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newAppPassword"}}}
      responses:
        "201":
          description: "The secret, which is shown this once"
          content: {application/json: {schema: {$ref: "#/components/schemas/newSecret"}}}
        "404": {$ref: "#/components/responses/absent"}
        "409": {$ref: "#/components/responses/conflict"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/app-passwords/{label}:
    parameters:
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/label"}
    delete:
      operationId: deleteAppPassword
      tags: [credentials]
      summary: Remove an app password
      responses:
        "204": {description: No server accepts it any more}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/tokens:
    parameters:
      - {$ref: "#/components/parameters/user"}
    post:
      operationId: addToken
      tags: [credentials]
      summary: Make a token that acts as the user
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newToken"}}}
      responses:
        "201":
          description: "The secret, which is shown this once"
          content: {application/json: {schema: {$ref: "#/components/schemas/newSecret"}}}
        "404": {$ref: "#/components/responses/absent"}
        "409": {$ref: "#/components/responses/conflict"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/tokens/{label}:
    parameters:
      - {$ref: "#/components/parameters/user"}
      - {$ref: "#/components/parameters/label"}
    delete:
      operationId: deleteToken
      tags: [credentials]
      summary: Remove a token that acts as the user
      responses:
        "204": {description: No server accepts it any more}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/totp/propose:
    parameters:
      - {$ref: "#/components/parameters/user"}
    post:
      operationId: proposeTotp
      tags: [credentials]
      summary: Draw a key for a second factor. Nothing is stored
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/proposedKey"}}}
      responses:
        "200":
          description: The key
          content: {application/json: {schema: {$ref: "#/components/schemas/totpProposal"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/totp/enable:
    parameters:
      - {$ref: "#/components/parameters/user"}
    post:
      operationId: enableTotp
      tags: [credentials]
      summary: Turn the second factor on
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newTotp"}}}
      responses:
        "200":
          description: "The recovery codes, which are shown this once"
          content: {application/json: {schema: {$ref: "#/components/schemas/recoveryCodes"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/totp/disable:
    parameters:
      - {$ref: "#/components/parameters/user"}
    post:
      operationId: disableTotp
      tags: [credentials]
      summary: Turn the second factor off
      requestBody:
        required: false
        content: {application/json: {schema: {$ref: "#/components/schemas/confirmed"}}}
      responses:
        "204": {description: It is off}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/invitation:
    parameters:
      - {$ref: "#/components/parameters/user"}
    post:
      operationId: invite
      tags: [credentials]
      summary: "Let another user set their password, once"
      responses:
        "201":
          description: It takes the place of an earlier invitation
          content: {application/json: {schema: {$ref: "#/components/schemas/invitation"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /invitations/check:
    post:
      operationId: checkInvitation
      tags: [credentials]
      summary: "Say whom an invitation is for, without using it up"
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/invitationSecret"}}}
      responses:
        "200":
          description: It is open
          content: {application/json: {schema: {$ref: "#/components/schemas/invitedUser"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /invitations/accept:
    post:
      operationId: acceptInvitation
      tags: [credentials]
      summary: Set the invited user's password
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/acceptance"}}}
      responses:
        "200":
          description: The password is set
          content: {application/json: {schema: {$ref: "#/components/schemas/invitedUser"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/sessions:
    parameters:
      - {$ref: "#/components/parameters/user"}
    get:
      operationId: listSessions
      tags: [credentials]
      summary: A user's sessions on the web pages
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/webSession"}}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
    delete:
      operationId: endSessions
      tags: [credentials]
      summary: End a user's sessions on the web pages
      responses:
        "204": {description: They have ended on every server}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /users/{user}/logins:
    parameters:
      - {$ref: "#/components/parameters/user"}
    get:
      operationId: recentLogins
      tags: [credentials]
      summary: "Where a user has logged in from lately, newest first"
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/recentLogin"}}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /status:
    get:
      operationId: status
      tags: [server]
      summary: This server's status
      responses:
        "200":
          description: The status
          content: {application/json: {schema: {$ref: "#/components/schemas/serverStatus"}}}
        default: {$ref: "#/components/responses/error"}
  /online:
    get:
      operationId: who
      tags: [server]
      summary: The FTP and SFTP sessions on every server
      responses:
        "200":
          description: The sessions
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/fileSession"}}}}
        default: {$ref: "#/components/responses/error"}
  /online/{user}:
    parameters:
      - {$ref: "#/components/parameters/user"}
    delete:
      operationId: kick
      tags: [server]
      summary: End a user's FTP and SFTP sessions on every server
      responses:
        "204": {description: Every server has been told}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /bans:
    get:
      operationId: listBans
      tags: [server]
      summary: The bans that hold now
      responses:
        "200":
          description: The bans
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/ban"}}}}
        default: {$ref: "#/components/responses/error"}
    post:
      operationId: addBan
      tags: [server]
      summary: Refuse logins from a network on every server
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/newBan"}}}
      responses:
        "204": {description: Banned}
        default: {$ref: "#/components/responses/error"}
  /bans/{network}:
    parameters:
      - {$ref: "#/components/parameters/network"}
    delete:
      operationId: deleteBan
      tags: [server]
      summary: Lift a ban
      responses:
        "204": {description: Lifted}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /import-formats:
    get:
      operationId: importFormats
      tags: [server]
      summary: The formats that an import takes
      responses:
        "200":
          description: Their names
          content: {application/json: {schema: {type: array, items: {type: string}}}}
        default: {$ref: "#/components/responses/error"}
  /tasks/check:
    post:
      operationId: startCheck
      tags: [server]
      summary: Begin `rosterd check` in the background. Each problem is a line of the task
      responses:
        "202":
          description: Begun
          content: {application/json: {schema: {$ref: "#/components/schemas/task"}}}
        default: {$ref: "#/components/responses/error"}
  /tasks/import:
    post:
      operationId: startImport
      tags: [server]
      summary: Begin the preview of an import. It writes nothing
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/importSource"}}}
      responses:
        "202":
          description: Begun
          content: {application/json: {schema: {$ref: "#/components/schemas/task"}}}
        default: {$ref: "#/components/responses/error"}
  /tasks/{id}/confirm:
    parameters:
      - {$ref: "#/components/parameters/id"}
    post:
      operationId: confirmImport
      tags: [server]
      summary: Begin the import that a preview has shown. Ask the server that made the preview
      responses:
        "202":
          description: "Begun, as a new task"
          content: {application/json: {schema: {$ref: "#/components/schemas/task"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
  /tasks/{id}:
    parameters:
      - {$ref: "#/components/parameters/id"}
    get:
      operationId: readTask
      tags: [server]
      summary: How far a task has come
      responses:
        "200":
          description: Found
          content: {application/json: {schema: {$ref: "#/components/schemas/task"}}}
        "404": {$ref: "#/components/responses/absent"}
        default: {$ref: "#/components/responses/error"}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: >-
        A user's token, or one from the entry. `token` opens everything, `dovecot_token` only `/dovecot`, and
        `password_token` only `/password`. A user's token opens neither of those, nor `/login`.
  parameters:
    path: {name: path, in: path, required: true, schema: {type: string}, example: users/john/quota}
    ifMatch: {name: If-Match, in: header, description: "Write only if the path has this ETag, or with `*` exists", schema: {type: string}}
    accountCollection:
      name: collection
      in: path
      required: true
      schema: {type: string, enum: [users, aliases, domains, groups]}
    collection: {name: collection, in: path, required: true, schema: {type: string}, example: users}
    name: {name: name, in: path, required: true, schema: {type: string}, example: amy@example.org}
    user: {name: user, in: path, required: true, schema: {type: string}, example: amy@example.org}
    label: {name: label, in: path, required: true, schema: {type: string}, example: phone}
    id: {name: id, in: path, required: true, schema: {type: string}}
    network: {name: network, in: path, required: true, schema: {type: string}, example: 192.0.2.0/24}
    prefix: {name: prefix, in: query, description: What the names must begin with, schema: {type: string}}
    after: {name: after, in: query, description: The `next` of the page before, schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
  requestBodies:
    lines: {required: true, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
    amount: {required: true, content: {application/json: {schema: {type: [integer, string]}}}}
  responses:
    absent: {description: It is known not to exist}
    changed: {description: The condition does not hold; nothing was written}
    conflict:
      description: It exists already, or someone else has changed it meanwhile; nothing was written
      content: {application/json: {schema: {$ref: "#/components/schemas/problem"}}}
    lines:
      description: The first line is `ok` or `no`
      content: {text/plain: {schema: {type: string}}}
    counter: {description: The new value, content: {application/json: {schema: {type: string}}}}
    error:
      description: >-
        400 bad input, 401 no valid token, 403 not allowed for this token or on this listener, 503 unavailable and
        nothing was written, 504 a write whose outcome is unknown.
      content: {application/json: {schema: {$ref: "#/components/schemas/problem"}}}
  schemas:
    node:
      description: 'Text, a list or fields. Bytes that are not UTF-8 are `{"": "<base64>"}`.'
      type: [string, array, object]
      # Each item and field is a node too, but some generators fail on a type that refers to itself.
      items: {}
      additionalProperties: true
    login:
      type: object
      required: [user]
      properties:
        user: {type: string}
        password: {type: string}
        service: {type: string, default: http}
        remote: {type: string, description: The client's IP address}
    passwordChange:
      allOf:
        - {$ref: "#/components/schemas/login"}
        - {type: object, required: [new], properties: {new: {type: string}}}
    role: {type: string, enum: [user, admin, operator]}
    serverStatus: {type: object, description: What `rosterd status --json` prints}
    problem:
      type: object
      required: [error]
      properties:
        error: {type: string}
        field: {type: string, description: "What is at fault, such as `quota/bytes`"}
    me:
      type: object
      required: [user, role, domains, is_read_only, has_history]
      properties:
        user: {type: [string, "null"], description: None for the entry's own token}
        role: {$ref: "#/components/schemas/role"}
        domains: {type: array, items: {type: string}, description: The domains of an admin}
        is_read_only: {type: boolean}
        has_history: {type: boolean}
    recordPage:
      type: object
      required: [records, next]
      properties:
        records: {type: array, items: {$ref: "#/components/schemas/row"}}
        next: {type: [string, "null"], description: What the next page comes after; none at the end}
    row:
      type: object
      required: [name, fields]
      properties:
        name: {type: string}
        fields: {$ref: "#/components/schemas/node"}
    record:
      type: object
      required: [name, fields, with_defaults, disabled_by, form]
      properties:
        name: {type: string, description: The name as it is stored}
        fields: {$ref: "#/components/schemas/node"}
        with_defaults: {$ref: "#/components/schemas/node"}
        disabled_by: {type: array, items: {type: string}, description: The groups and the domain that disable a user}
        form: {type: array, items: {$ref: "#/components/schemas/formField"}}
    formField:
      type: object
      required: [field, is_editable]
      properties:
        field: {$ref: "#/components/schemas/field"}
        is_editable: {type: boolean}
    field:
      type: object
      required: ["on", name, type, meaning, is_list, choices, refers_to, shown_to, edited_by]
      properties:
        "on": {type: array, items: {type: string}, description: The collections whose records have it}
        name: {type: string, description: Its path below the record}
        type: {type: string, description: As in `rosterd fields`}
        meaning: {type: string}
        is_list: {type: boolean}
        choices: {type: array, items: {type: string}}
        refers_to: {type: [string, "null"], description: The collection whose records it names}
        shown_to: {$ref: "#/components/schemas/role"}
        edited_by: {$ref: "#/components/schemas/role"}
    newRecord:
      type: object
      required: [name]
      properties:
        name: {type: string}
        fields: {$ref: "#/components/schemas/node"}
        password: {type: string, description: "A user's password, in clear text"}
    edit:
      type: object
      required: [changes]
      properties:
        changes: {type: array, items: {$ref: "#/components/schemas/fieldChange"}}
        confirmation: {$ref: "#/components/schemas/confirmation"}
    fieldChange:
      type: object
      required: [field]
      properties:
        field: {type: string, description: "Its path below the record, such as `quota/bytes`"}
        old: {description: What the caller saw there; left out if it was absent}
        new: {description: What it is to hold; left out to remove it}
    names:
      type: object
      required: [names]
      properties:
        names: {type: array, items: {type: string}}
    newName:
      type: object
      required: [to]
      properties:
        to: {type: string}
    written:
      type: object
      required: [id, warnings]
      properties:
        id: {type: [string, "null"], description: "Its id in the history, if it changed something there"}
        warnings: {type: array, items: {type: string}}
    usage:
      type: object
      required: [users, aliases, bytes]
      properties:
        users: {$ref: "#/components/schemas/share"}
        aliases: {$ref: "#/components/schemas/share"}
        bytes: {$ref: "#/components/schemas/share"}
    share:
      type: object
      required: [taken, limit]
      properties:
        taken: {type: integer}
        limit: {type: [integer, "null"]}
    historyPage:
      type: object
      required: [entries, next]
      properties:
        entries: {type: array, items: {$ref: "#/components/schemas/entry"}}
        next: {type: [string, "null"], description: What the next page comes after; none at the end}
    entry:
      type: object
      required: [id, time, actor, undoes, changes, is_cut_short]
      properties:
        id: {type: string}
        time: {type: integer, description: Unix time}
        actor: {type: string, description: Someone outside the caller's reach is not named}
        undoes: {type: [string, "null"], description: The change that it took back}
        changes: {type: array, items: {$ref: "#/components/schemas/change"}}
        is_cut_short: {type: boolean, description: Whether it has more changes than these}
    change:
      type: object
      required: [path, old, new]
      properties:
        path: {type: string}
        old: {description: Null if it was absent. A secret shows only as changed}
        new: {description: Null if it was removed}
    undoOptions:
      type: object
      properties:
        credentials: {type: boolean, description: Also brings back credentials; for operators}
    undone:
      type: object
      required: [id, records, kept]
      properties:
        id: {type: [string, "null"], description: "The undo's own id, if it changed something"}
        records: {type: integer, description: How many records it changed}
        kept: {type: array, items: {type: string}, description: "The first fields that stay, each with the reason"}
    confirmation:
      description: What a caller sends to change their own credentials.
      type: object
      required: [password]
      properties:
        password: {type: string, description: Their main password}
        code: {type: string, description: "Their second factor's code, if they have one"}
    confirmed:
      type: object
      properties:
        confirmation: {$ref: "#/components/schemas/confirmation"}
    credentials:
      type: object
      required: [has_password, has_totp, recovery_codes, invited_until, app_passwords, tokens]
      properties:
        has_password: {type: boolean}
        has_totp: {type: boolean}
        recovery_codes: {type: integer, description: How many are unused}
        invited_until: {type: [integer, "null"], description: Unix time}
        app_passwords: {type: array, items: {$ref: "#/components/schemas/labelledSecret"}}
        tokens: {type: array, items: {$ref: "#/components/schemas/labelledSecret"}}
    labelledSecret:
      description: An app password or a token. The times are Unix time.
      type: object
      required: [label, services, created, expires, last_used]
      properties:
        label: {type: string}
        services: {type: array, items: {type: string}, description: Empty if it opens all}
        created: {type: [integer, "null"]}
        expires: {type: [integer, "null"]}
        last_used: {type: [integer, "null"]}
    newPassword:
      type: object
      required: [new]
      properties:
        new: {type: string}
        confirmation: {$ref: "#/components/schemas/confirmation"}
    newAppPassword:
      type: object
      required: [label]
      properties:
        label: {type: string}
        services: {type: array, items: {type: string}, description: The only services that it opens}
        expires: {type: string, description: "A date, such as 2030-01-31"}
        confirmation: {$ref: "#/components/schemas/confirmation"}
    newToken:
      type: object
      required: [label]
      properties:
        label: {type: string}
        expires: {type: string, description: "A date, such as 2030-01-31"}
        confirmation: {$ref: "#/components/schemas/confirmation"}
    newSecret:
      type: object
      required: [secret]
      properties:
        secret: {type: string}
    proposedKey:
      type: object
      properties:
        key: {type: string, description: "A key that was proposed before, to show again"}
    totpProposal:
      type: object
      required: [key, uri]
      properties:
        key: {type: string, description: "In base 32, for typing"}
        uri: {type: string, description: For a QR code}
    newTotp:
      type: object
      required: [key, code]
      properties:
        key: {type: string, description: The key that was proposed}
        code: {type: string, description: The code that the user's app shows for it now}
        confirmation: {$ref: "#/components/schemas/confirmation"}
    recoveryCodes:
      type: object
      required: [codes]
      properties:
        codes: {type: array, items: {type: string}}
    invitation:
      type: object
      required: [invitation, expires]
      properties:
        invitation: {type: string, description: The secret. Its link is `/invitation/<secret>` on the web pages}
        expires: {type: integer, description: Unix time}
    invitationSecret:
      type: object
      required: [invitation]
      properties:
        invitation: {type: string}
    acceptance:
      type: object
      required: [invitation, new]
      properties:
        invitation: {type: string}
        new: {type: string, description: The password that the user has chosen}
    invitedUser:
      type: object
      required: [user]
      properties:
        user: {type: string}
    webSession:
      type: object
      required: [since, address, is_current]
      properties:
        since: {type: integer, description: Unix time}
        address: {type: [string, "null"]}
        is_current: {type: boolean}
    recentLogin:
      type: object
      required: [time, service, address]
      properties:
        time: {type: integer, description: "Unix time, to within an hour"}
        service: {type: string}
        address: {type: [string, "null"]}
    fileSession:
      type: object
      required: [user, service, address, server, since]
      properties:
        user: {type: string}
        service: {type: string}
        address: {type: string}
        server: {type: string}
        since: {type: integer, description: Unix time}
        activity: {type: string}
    ban:
      type: object
      required: [network, until, is_automatic]
      properties:
        network: {type: string}
        until: {type: [integer, "null"], description: Unix time; none if it does not end}
        is_automatic: {type: boolean}
    newBan:
      type: object
      required: [network]
      properties:
        network: {type: string, description: An address or a network}
        duration: {type: string, description: Such as `1h`; for good unless set}
    importSource:
      type: object
      required: [format]
      properties:
        format: {type: string}
        file: {type: string, description: "The file's bytes, in base 64"}
        url: {type: string, description: "A panel's database, in place of a file"}
        domain: {type: string, description: The domain for names that have none}
        replace: {type: boolean, description: Overwrites the records that exist and differ}
        options: {type: array, items: {type: string}, description: Other options of `rosterd import`}
    task:
      type: object
      required: [id, kind, state, step, done, total, lines, omitted_lines, summary]
      properties:
        id: {type: string}
        kind: {type: string, enum: [check, preview, import]}
        state: {type: string, enum: [running, done, failed]}
        step: {type: string}
        done: {type: integer, description: "How far the step has come, in records or bytes"}
        total: {type: [integer, "null"]}
        lines: {type: array, items: {type: string}, description: "The first 1,000 that the command would print"}
        omitted_lines: {type: integer}
        summary: {type: [string, "null"], description: "Its result or why it failed, once it has ended"}
