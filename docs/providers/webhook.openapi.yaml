openapi: 3.1.0
info:
  title: poolsync plug-in protocol
  version: '1'
  description: >-
    What poolsync asks of a plug-in. Each side ignores fields that it does not know, and poolsync reads a null as a field
    that is left out. Sizes count addresses.
  license: { name: Apache-2.0, identifier: Apache-2.0 }
servers:
  - url: http://127.0.0.1:9151
security:
  - {}
  - token: []

paths:
  /v1/offer:
    get:
      operationId: getOffer
      summary: What can be ordered. Asked before every listing.
      responses:
        '200':
          description: The offer.
          content: { application/json: { schema: { $ref: '#/components/schemas/Offer' } } }
        default: { $ref: '#/components/responses/Failure' }

  /v1/blocks:
    get:
      operationId: listBlocks
      summary: Every block that has an owner, whichever cluster's it is, and any that may be adopted.
      description: Fail rather than leave a block out.
      parameters:
        - name: next
          in: query
          description: The `next` of the page before.
          schema: { type: string }
      responses:
        '200':
          description: A page.
          content: { application/json: { schema: { $ref: '#/components/schemas/Page' } } }
        default: { $ref: '#/components/responses/Failure' }
    post:
      operationId: orderBlock
      summary: Reserves a block. poolsync never repeats this request.
      description: Store the owner in the same step that takes the addresses. It finds the block if the reply is lost.
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: '#/components/schemas/Order' } } }
      responses:
        '201':
          description: The new block.
          content: { application/json: { schema: { $ref: '#/components/schemas/Block' } } }
        default: { $ref: '#/components/responses/Failure' }

  /v1/blocks/{id}:
    parameters:
      - $ref: '#/components/parameters/id'
    get:
      operationId: getBlock
      summary: One block, as it is now. Unlike a listing, this must not lag.
      responses:
        '200':
          description: The block.
          content: { application/json: { schema: { $ref: '#/components/schemas/Block' } } }
        '404': { $ref: '#/components/responses/Gone' }
        default: { $ref: '#/components/responses/Failure' }
    delete:
      operationId: releaseBlock
      summary: Hands a block back. It may be repeated.
      responses:
        '204': { description: The block no longer exists. }
        '404': { $ref: '#/components/responses/Gone' }
        default: { $ref: '#/components/responses/Failure' }

  /v1/blocks/{id}/owner:
    parameters:
      - $ref: '#/components/parameters/id'
    put:
      operationId: setOwner
      summary: Replaces the owner, and changes nothing else.
      requestBody:
        required: true
        content: { application/json: { schema: { $ref: '#/components/schemas/Owner' } } }
      responses:
        '200':
          description: The block, with its new owner.
          content: { application/json: { schema: { $ref: '#/components/schemas/Block' } } }
        '404': { $ref: '#/components/responses/Gone' }
        default: { $ref: '#/components/responses/Failure' }

components:
  securitySchemes:
    token: { type: http, scheme: bearer }

  parameters:
    id:
      name: id
      in: path
      required: true
      schema: { $ref: '#/components/schemas/Id' }

  responses:
    Gone:
      description: There is no such block. A 404 with any other body does not mean that.
      content:
        application/json:
          schema:
            allOf:
              - $ref: '#/components/schemas/Failure'
              - { type: object, properties: { fault: { const: gone } } }
    Failure:
      description: Any status from 400. A write that fails without this body counts as `unclear`.
      content: { application/json: { schema: { $ref: '#/components/schemas/Failure' } } }

  schemas:
    Id:
      description: Never given to a second block, even after a release. It is percent-encoded in paths.
      type: string
      pattern: '^[!-~]{1,100}$'
      not: { enum: ['.', '..'] }
    Family: { type: integer, enum: [4, 6] }
    Size: { description: A power of two., type: integer, minimum: 1 }
    Cidr:
      description: Written with its first address.
      type: string
      pattern: '^[0-9A-Fa-f:.]+/[0-9]{1,3}$'
      examples: [192.0.2.8/30]
    Range:
      description: A CIDR, `first-last`, or one address.
      type: string
      pattern: '^[0-9A-Fa-f:.]+(/[0-9]{1,3}|-[0-9A-Fa-f:.]+)?$'
      examples: [192.0.2.8/30, 192.0.2.9-192.0.2.10, 192.0.2.9]

    Offer:
      type: object
      required: [account, billed, families]
      properties:
        account:
          description: >-
            Names the place in which block ids have meaning. It stays the same for good, differs from that of any other
            plug-in, and holds no secret.
          type: string
          minLength: 1
          maxLength: 200
        billed:
          description: Whether addresses cost money, which gives pools a default cap.
          type: boolean
        families:
          description: Each family at most once.
          type: array
          items:
            type: object
            required: [family, smallestBlock, largestBlock]
            properties:
              family: { $ref: '#/components/schemas/Family' }
              smallestBlock: { $ref: '#/components/schemas/Size' }
              largestBlock: { $ref: '#/components/schemas/Size' }
        ranges:
          description: Where a particular block can be had. Leave it out if the caller cannot choose.
          type: array
          maxItems: 1000
          items: { $ref: '#/components/schemas/Range' }
        reservedPerBlock:
          description: How many addresses of each block are not `usable`. Less than every `smallestBlock`.
          type: integer
          minimum: 0
          default: 0

    Owner:
      description: Store it whole, further keys included.
      type: object
      required: [cluster, pool, order]
      additionalProperties: true
      properties:
        cluster: { type: string }
        pool: { type: string }
        order: { type: string }

    Order:
      type: object
      required: [owner, family, size, avoid]
      properties:
        owner: { $ref: '#/components/schemas/Owner' }
        family: { $ref: '#/components/schemas/Family' }
        size: { $ref: '#/components/schemas/Size' }
        cidr:
          description: This very block or none. Only ever within the offer's `ranges`.
          $ref: '#/components/schemas/Cidr'
        avoid:
          description: In use in the cluster. A plug-in that can choose stays clear of these.
          type: array
          items: { $ref: '#/components/schemas/Range' }

    Block:
      type: object
      required: [id, state]
      properties:
        id: { $ref: '#/components/schemas/Id' }
        state:
          description: '`pending` is read again until it is `ready` or `denied`. A `ready` block stays so.'
          type: string
          enum: [ready, pending, denied]
        cidr:
          description: Overlaps no other block, and never changes once the block is ready.
          $ref: '#/components/schemas/Cidr'
        usable:
          description: What Services may be given, all within `cidr`. Without it, all of `cidr`.
          type: array
          maxItems: 1000
          items: { $ref: '#/components/schemas/Range' }
        owner: { $ref: '#/components/schemas/Owner' }
        tags:
          description: A block without an owner is adopted by a pool whose `adoptTags` are all here.
          type: array
          items: { type: string }
      if: { properties: { state: { const: ready } } }
      then: { required: [cidr] }

    Page:
      type: object
      required: [blocks]
      properties:
        blocks: { type: array, items: { $ref: '#/components/schemas/Block' } }
        next: { description: Left out on the last page., type: string }

    Failure:
      type: object
      required: [fault, message]
      properties:
        fault:
          description: |
            Every fault but `unclear` promises that nothing was changed.
            - `unavailable`: a passing fault.
            - `unclear`: a write that may or may not have happened.
            - `credentials`: the token, or the plug-in's own key, is missing, wrong or too weak.
            - `exhausted`: no block of that size is left, or the one asked for is taken.
            - `refused`: any other definite no.
            - `gone`: with status 404 only; there is no block of that id.
          type: string
          enum: [unavailable, unclear, credentials, exhausted, refused, gone]
        message: { description: One line for people. It appears in Events., type: string }
        retryAfterSeconds: { description: No new try before then; an hour at most., type: number, minimum: 0 }
